"""Answer the requests of MONAI Label's ``monaibundle`` app as the commands would.

The app runs a config's ``pre_transforms``, then ``inferer`` once on ``network_def``, and then
``post_transforms``. That call has no room for a tube voltage, a pixel size or a scan that is
streamed. So `SkipNetworkd` gives it an empty image, and `Answerd` does the work through the API.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastapi import HTTPException
from monai.data import MetaTensor
from monai.transforms import Transform
from torch.nn import functional

from spectralzoo import api
from spectralzoo.api.images import like
from spectralzoo.io.discovery import open_scan
from spectralzoo.io.errors import InputError
from spectralzoo.io.masks import read_mask
from spectralzoo.io.volume_headers import volume_suffix
from spectralzoo.reports.summary import nest
from spectralzoo.workflows.maps import MapSet

Request = Mapping[str, Any]

_MARK_MM = 10.0

logger = logging.getLogger(__name__)


def map_choices(maps: MapSet) -> list[str]:
    """What a request may name as its ``map``; the first is the default."""
    has_materials = any(spec.unit == "fraction" for spec in maps.specs)
    return [api.DOMINANT] * has_materials + [spec.name for spec in maps.specs]


class SkipNetworkd(Transform):
    """Put an empty image in the place of the request's, whose path stays in ``image_path``."""

    def __call__(self, data: Request) -> dict[str, Any]:
        return {**data, "image": torch.empty(1, 0)}


class Answerd(Transform):
    """Run the bundle on a request, and add what MONAI Label writes: ``pred`` and ``result``."""

    def __init__(self, bundle_root: str | Path) -> None:
        self.root = Path(bundle_root)

    def __call__(self, data: Request) -> dict[str, Any]:
        try:
            answer = self._answer(data, Path(data["image_path"]))
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        for note in answer["result"]["notes"]:
            logger.warning("%s", note)
        return {
            **data,
            **answer,
            "result": _Result(answer["result"]),
            "result_extension": _extension(data, answer["pred"]),
            "image_meta_dict": {"original_affine": answer["pred"].affine},
        }

    def _answer(self, request: Request, path: Path) -> dict[str, Any]:
        # A request's text must never reach the config, which would evaluate it.
        flags: dict[str, Any] = {"device": torch.device(request["device"])}
        if (weights := _option(request, "model_filename")) != "model.pt":
            flags["weights"] = self.root / "models" / Path(weights).name
        kvp = next(iter(_numbers(request, "kvp", 1) or []), None)
        if kvp is not None and "map" in request:
            flags["kvp"] = kvp
        match api.load(self.root, **flags):
            case api.ScanModel() as model:
                return _map(model, request, path)
            case api.Classifier() as classifier:
                return self._classify(classifier, request, path, kvp)
        raise InputError(
            f"{self.root.name} reads a folder of energy bins, and MONAI Label sends one image; "
            "run its inference.json."
        )

    def _classify(
        self, model: api.Classifier, request: Request, path: Path, kvp: float | None
    ) -> dict[str, Any]:
        mask, position = request.get("label"), _numbers(request, "position_mm", 3)
        found = model(path, mask=mask, position_mm=position, kvp=kvp)
        scores = found.probabilities
        rows = [{"idx": i, "label": name, "score": scores[name]} for i, name in enumerate(scores)]
        result = {"prediction": rows, "class": found.label, "notes": found.notes}
        # By this word alone the app knows a classifier; of any other bundle it expects a volume.
        if "classification" in self.root.name.lower():
            return {"pred": MetaTensor(list(scores.values())), "result": result}
        name = f"class {found.label}, probability {scores[found.label]:.2f}"
        centre = position or (read_mask(Path(mask)).centre if mask else None)
        return {"pred": _mark(path, centre), "result": result | _label_names([name])}


class _Result(dict[str, Any]):
    """The reply's JSON. MONAI Label would replace its ``label_names`` by the channels' names."""

    def __setitem__(self, key: str, value: Any) -> None:
        self.setdefault(key, value)


def _map(model: api.ScanModel, request: Request, path: Path) -> dict[str, Any]:
    name = _option(request, "map")
    # 3D Slicer's plug-in always asks for uint8, and shows it as segments.
    wants_labels = np.dtype(request.get("result_dtype") or float).kind != "f"
    if wants_labels and name in model.outputs and name not in model.materials:
        raise InputError(
            f"{name} is an image, which {request['result_dtype']} labels cannot hold; "
            "request it with no result_dtype, and load the file as a volume."
        )
    maps = model(path, only=[name])
    values, result = maps[name], nest({**maps.summary, "label_names": {}})
    if name == api.DOMINANT:
        result |= _label_names(model.materials[1:])
    elif wants_labels:
        (least,) = _numbers(request, "threshold", 1) or [0.5]
        if not 0 < least <= 1:
            raise InputError(f"threshold is a fraction above 0 and up to 1, not {least:g}.")
        values = (values >= least).byte()
        result |= _label_names([f"{name} from {least:g}"])
    return {"pred": values, "result": result}


def _mark(path: Path, centre: Sequence[float] | np.ndarray | None) -> MetaTensor:
    """A label map of a scan with a small box about a patient position, or the scan's centre."""
    grid = open_scan(path).stored
    middle = (np.array(grid.shape) - 1) / 2
    if centre is not None:
        middle = np.linalg.solve(grid.index_to_lps, [*centre, 1])[:3]
    reach = _MARK_MM / 2 / grid.steps_mm
    first, last = (np.rint(middle + side * reach).clip(0).astype(int) for side in (-1, 1))
    labels = np.zeros(grid.shape, np.uint8)
    labels[*map(slice, first, last + 1, strict=True)] = 1
    return like(path, labels, grid)


def _label_names(names: Sequence[str]) -> dict[str, Any]:
    """3D Slicer gives the values from 1 up to the names other than ``background``, in order."""
    return {"label_names": {name: value for value, name in enumerate(["background", *names])}}


def _extension(request: Request, volume: MetaTensor) -> str:
    """The input's ending, but a DICOM folder has none, and ITK's NIfTI drops a gantry's tilt."""
    axes = functional.normalize(volume.affine[:3, :3].float(), dim=0)
    is_square = torch.allclose(axes.T @ axes, torch.eye(3), atol=1e-4)
    own = volume_suffix(Path(request["image_path"])) if is_square else None
    return request.get("result_extension") or own or ".nrrd"


def _option(request: Request, name: str) -> str:
    """An option's value. One that the request leaves out is still the list of its choices."""
    value = request[name]
    return str(value[0] if isinstance(value, list) else value)


def _numbers(request: Request, name: str, count: int) -> list[float] | None:
    value = request.get(name)
    if value in (None, ""):
        return None
    items = value if isinstance(value, list) else str(value).split(",")
    with suppress(TypeError, ValueError):
        if len(items) == count and np.isfinite(numbers := list(map(float, items))).all():
            return numbers
    raise InputError(f"{name} takes {'a number' if count == 1 else 'x,y,z'}, not {value!r}.")
