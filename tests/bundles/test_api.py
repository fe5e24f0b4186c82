"""The Python API gives what the commands write."""

import logging
import re
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import LoadImage, Orientation
from scipy.spatial.transform import Rotation

from spectralzoo import api
from spectralzoo.io.tables import read_table, write_table
from spectralzoo.reports.summary import read_json
from tests.accuracy import rocks, rods
from tests.bundles.test_pairs import save_pair
from tests.bundles.test_rawdata_classification import nodule
from tests.conftest import ROOT

FRACTION_STEP = 2.0**-14
TISSUE = np.full((1, 8, 8), -100.0)


@pytest.fixture(scope="module")
def decompose():
    return api.load("mmdx_decomposition")


@pytest.fixture
def oblique(torso):
    """The torso, tilted, and stored with its slices along the fastest axis."""
    scan, turn = nib.load(torso), np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", [15, 20], degrees=True).as_matrix()
    tilted = nib.Nifti1Image(np.asarray(scan.dataobj), turn @ scan.affine)
    nib.save(tilted.as_reoriented([[1, -1], [2, 1], [0, -1]]), torso)
    return torso


@pytest.mark.parametrize(
    ("bundle", "step"), [("mmdx_decomposition", FRACTION_STEP), ("dect_generation", 1)]
)
def test_a_path_and_a_metatensor_give_the_commands_maps(run_config, oblique, bundle, step):
    run_config(f"{bundle}/inference", input=oblique, output_dir=oblique.parent, kvp=100)
    case, model = oblique.parent / "torso", api.load(bundle, kvp=100)

    for maps in (model(oblique), model(LoadImage(ensure_channel_first=True)(oblique))):
        assert maps.summary == read_json(case / "summary.json")
        assert list(maps) == model.outputs
        for name, values in maps.items():
            written = nib.load(case / f"{name}.nii.gz")
            assert np.abs(values[0].numpy() - written.get_fdata()).max() <= 0.51 * step
            assert values.affine.numpy() == pytest.approx(written.affine, abs=1e-4)


def test_every_form_of_one_scan_gives_the_same_map(decompose, torso):
    image = LoadImage(ensure_channel_first=True)(torso)
    expected = decompose(image)["bone"].numpy()

    hu = nib.load(torso).get_fdata().T
    untouched = hu.copy()
    array = decompose(hu, spacing_mm=image.pixdim.tolist()[::-1])["bone"]
    assert type(array) is np.ndarray
    assert np.array_equal(array, expected[0].T)
    assert np.array_equal(hu, untouched)

    in_lps = LoadImage(reader="ITKReader", affine_lps_to_ras=False)(torso)
    assert np.array_equal(decompose(in_lps)["bone"].numpy(), expected[0])

    turn = Orientation("SAR", labels=None)
    assert np.array_equal(turn.inverse(decompose(turn(image))["bone"]).numpy(), expected)


def test_only_keeps_the_maps_asked_for(decompose, torso):
    fractions = torch.cat(list(decompose(torso).values()))
    maps = decompose(torso, only=["dominant", "bone"])
    assert list(maps) == ["dominant", "bone"]
    assert torch.equal(maps["dominant"][0], fractions.argmax(dim=0).byte())


def test_a_pair_of_arrays_gives_the_commands_iodine(run_config, tmp_path):
    flags = {"energies": "80kVp,140kVp", "derive": "iodine_mg_ml"}
    pair = rods.scan(rods.iodine_and_bone("80kVp,140kVp"), "80kVp,140kVp", 10)[:, ::4, ::4]
    files = save_pair(tmp_path / "pair", pair)
    run_config("mmdx_decomposition/inference", output_dir=tmp_path, **files, **flags)

    spacing_mm = (2, rods.PIXEL_MM, rods.PIXEL_MM)
    maps = api.load("mmdx_decomposition", **flags)(*pair[:, None], spacing_mm=spacing_mm)
    written = nib.load(tmp_path / "low/iodine_mg_ml.nii.gz").get_fdata().T
    assert np.abs(maps["iodine_mg_ml"] - written).max() < 0.005
    assert maps.summary["caveats"] == read_json(tmp_path / "low/summary.json")["caveats"]


def test_a_cores_bins_give_the_commands_minerals(run_config, tmp_path):
    rock = rocks.drawn(rocks.cored(rocks.procedural((2, 64, 70))), blur_px=0.8, noise_per_cm=0.1)
    core = rock.save(tmp_path / "core")
    run_config("sandstone_decomposition/inference", input=core, output_dir=tmp_path / "out")

    model, case = api.load("sandstone_decomposition"), tmp_path / "out/core"
    for maps in (model(core), model(rock.images)):
        assert np.array_equal(list(maps.values()), rocks.read_maps(case))
        assert maps.summary["porosity"] == read_json(case / "summary.json")["porosity"]


@pytest.mark.parametrize("bundle", ["downstream_diagnosis", "rawdata_nodule_classification"])
def test_a_lesion_gets_the_commands_probability(run_config, tmp_path, bundle):
    files = nodule(tmp_path, "ball", radius=6, centre=(30, -20, 5))
    write_table(tmp_path / "cases.csv", [files])
    run_config(f"{bundle}/inference", input=tmp_path / "cases.csv", output_dir=tmp_path / "out")
    (row,) = read_table(tmp_path / "out/predictions.csv").rows
    expected = row.number("probability")

    model = api.load(bundle)
    for case in (files, {name: LoadImage()(path) for name, path in files.items()}):
        assert model(**case).probabilities["1"] == pytest.approx(expected, abs=1e-5)
    assert api.load(bundle, threshold=expected - 0.001)(**files).label == "1"
    assert api.load(bundle, threshold=expected + 0.001)(**files).label == "0"


def test_a_position_in_an_array_runs_along_columns_rows_and_slices():
    hu, mask = np.random.default_rng(0).normal(-800, 30, (7, 60, 80)), np.zeros((7, 60, 80))
    mask[1:4, 15:26, 50:61] = 1
    model, case = api.load("downstream_diagnosis"), {"spacing_mm": (2, 0.5, 0.8)}
    by_mask = model(hu + 800 * mask, mask=mask, **case)
    assert model(hu + 800 * mask, position_mm=(44, 10, 4), **case) == by_mask
    assert model(hu + 800 * mask, position_mm=(10, 20, 4), **case) != by_mask


def test_a_bundles_folder_brings_its_own_weights(torso, tmp_path):
    folder = shutil.copytree(ROOT / "bundles/dect_generation", tmp_path / "retrained")
    state = torch.load(folder / "models/model.pt")
    state["basis_shift"] += 1
    torch.save(state, folder / "models/model.pt")
    ours, shipped = (api.load(bundle)(torso)["low"] for bundle in (folder, "dect_generation"))
    assert (ours - shipped).abs().max() > 1


def test_the_api_prints_nothing_and_leaves_logging_alone(torso, capfd):
    handlers = list(logging.root.handlers)
    api.load("dect_generation")(torso)
    assert (*capfd.readouterr(), logging.root.handlers) == ("", "", handlers)


@pytest.mark.parametrize(
    ("bundle", "flags", "cause"),
    [
        ("mmdx", {}, "choose from dect_generation"),
        ("dect_generation", {"kpv": 100}, "did you mean --kvp"),
        ("dect_generation", {"output_dir": "out"}, "is for the command"),
        ("dect_generation", {"precision": "fp8"}, "use one of auto"),
        ("dect_generation", {"weights": "absent.pt"}, "no such file"),
        ("downstream_diagnosis", {"weights": "absent.pt"}, "no such file"),
    ],
)
def test_a_wrong_bundle_or_flag_is_refused_at_once(bundle, flags, cause):
    with pytest.raises(api.InputError, match=cause):
        api.load(bundle, **flags)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (TISSUE, {}, "needs its steps"),
        (TISSUE, {"spacing_mm": (1, 0, 1)}, "needs its steps"),
        (TISSUE[0], {"spacing_mm": (1, 1, 1)}, r"give \(slices, rows, columns\)"),
        (TISSUE * np.nan, {"spacing_mm": (1, 1, 1)}, "NaN"),
        (TISSUE / 1000, {"spacing_mm": (1, 1, 1)}, "normalised"),
        (TISSUE, {"spacing_mm": (1, 1, 1), "only": ["fat"]}, "choose from air"),
        (MetaTensor(TISSUE), {}, "no geometry"),
        (MetaTensor(TISSUE), {"spacing_mm": (1, 1, 1)}, "leave spacing_mm out"),
        (MetaTensor(np.stack([TISSUE] * 2)), {}, r"\(1, x, y, z\)"),
    ],
)
def test_an_unusable_image_is_refused(decompose, image, options, cause):
    with pytest.raises(api.InputError, match=cause):
        decompose(image, **options)


def test_the_manuals_examples_run():
    page = (ROOT / "docs/python.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert names["maps"]["vnc"].shape == names["hu"].shape
    assert names["prediction"].label == "1"
