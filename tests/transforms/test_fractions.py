import pytest
import torch

from spectralzoo.physics.bases import load_basis
from spectralzoo.transforms.fractions import MeasureVolumesd


def test_volumes_count_enclosed_gas_and_leave_out_metal_and_the_air_around():
    basis = load_basis()
    labels = torch.zeros(2, 100, 100, dtype=torch.long)
    labels[:, 20:80, 20:80] = basis.materials.index("muscle")
    labels[:, 35:45, 35:45] = basis.materials.index("air")
    labels[:, 55:65, 55:65] = basis.materials.index("bone")
    material_hu = basis.scan_hu(120)
    image = torch.tensor(material_hu, dtype=torch.float32)[labels][:, None]
    image[:, :, 55:60, 55:60] = 3000
    slab = {
        "image": image,
        "pred": torch.nn.functional.one_hot(labels, 5).permute(0, 3, 1, 2).float(),
        "material_hu": material_hu[:, None],
        "pixel_mm": (1.0, 1.0),
        "voxel_ml": 0.005,
        "facts": {},
        "totals": {},
    }

    assert MeasureVolumesd(basis)(slab)["totals"] == pytest.approx(
        {
            "body_ml": 36,
            "volumes_ml.air": 1,
            "volumes_ml.adipose": 0,
            "volumes_ml.muscle": 34,
            "volumes_ml.bone": 0.75,
            "volumes_ml.iodine": 0,
            "outside_basis.voxels": 50,
            "outside_basis.ml": 0.25,
        }
    )
