"""What follows a decomposition network: the projection onto the scan, and the volumes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from spectralzoo.analysis.body import body_mask
from spectralzoo.physics.bases import Basis
from spectralzoo.physics.consistency import match_scan
from spectralzoo.physics.pair_consistency import match_pair

METAL_HU = 3000.0


class MatchScand(Transform):
    """Adjust the fractions in ``pred`` until, with ``material_hu``, they give ``image`` back.

    A baseline has solved for a measured pair itself, and matching beam-hardened images would put
    their artefacts back. Both are left as they are.
    """

    def __init__(self, basis: Basis, method: str = "mmdx") -> None:
        self.facts = {"method": method}
        self.matches_pairs = method == "mmdx" and not basis.beam_hardened

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, fractions = data["image"], data["pred"].float()
        material_hu = fractions.new_tensor(data["material_hu"])
        if image.shape[1] == 1:
            fractions = match_scan(fractions, image, material_hu[:, 0])
        elif self.matches_pairs:
            fractions = match_pair(fractions, image, material_hu)
        return {**data, "pred": fractions, "facts": {**data["facts"], **self.facts}}


class MeasureVolumesd(Transform):
    """Add each material's volume inside the body to ``totals``, and its CT number to ``facts``.

    No mixture of tissues explains metal, which would pass for solid bone. It is counted apart.

    Args:
        basis: The materials in the channels of ``pred``.
    """

    def __init__(self, basis: Basis) -> None:
        self.materials = basis.materials
        self.metal_hu = max(METAL_HU, 1.5 * basis.pair_hu[:, 1].max())

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        hu = data["image"][:, -1].numpy(force=True)
        body = np.stack([body_mask(image, data["pixel_mm"]) for image in hu])
        metal = hu >= self.metal_hu
        tissue = torch.from_numpy(body & ~metal).to(data["pred"])
        volumes_ml = (data["pred"] * tissue[:, None]).sum(dim=(0, 2, 3)) * data["voxel_ml"]

        totals = {**data["totals"], "body_ml": np.count_nonzero(body) * data["voxel_ml"]}
        facts = dict(data["facts"])
        for index, material in enumerate(self.materials):
            totals[f"volumes_ml.{material}"] = volumes_ml[index].item()
            facts[f"basis.{material}.hu"] = data["material_hu"][index].round(3).tolist()
        totals["outside_basis.voxels"] = int(np.count_nonzero(metal))
        totals["outside_basis.ml"] = totals["outside_basis.voxels"] * data["voxel_ml"]
        return {**data, "totals": totals, "facts": facts}
