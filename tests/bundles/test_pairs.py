"""Measured pairs, derived maps, other bases and ``calibrate``, through the commands."""

import csv
import json

import nibabel as nib
import numpy as np
import pydicom
import pytest

from tests.accuracy import rods
from tests.io.synthetic import ct_series, save

DECOMPOSE, CALIBRATE = "mmdx_decomposition/inference", "mmdx_decomposition/calibrate"


def save_pair(folder, pair):
    folder.mkdir(parents=True, exist_ok=True)
    paths = {"input": folder / "low.nii", "input_high": folder / "high.nii"}
    for path, image in zip(paths.values(), pair, strict=True):
        affine = np.diag([-rods.PIXEL_MM, -rods.PIXEL_MM, 2, 1])
        nib.save(nib.Nifti1Image(np.float32(image).T[..., None], affine), path)
    return paths


@pytest.fixture
def decompose(run_config, tmp_path):
    """From a pair of arrays and flags to the maps by name, and the summary."""

    def run(pair, **flags):
        paths = save_pair(tmp_path / "pair", pair)
        outcome = run_config(DECOMPOSE, output_dir=tmp_path / "out", **paths, **flags)
        assert outcome.status == 0, outcome.stderr
        case = tmp_path / "out/low"
        maps = {p.name[:-7]: nib.load(p).get_fdata()[..., 0].T for p in case.glob("*.nii.gz")}
        return maps, json.loads((case / "summary.json").read_text())

    return run


@pytest.fixture
def small_pair():
    pair = rods.scan(rods.iodine_and_bone("80kVp,140kVp"), "80kVp,140kVp", noise_hu=10)
    return pair[:, ::4, ::4]


@pytest.mark.parametrize(("noise_hu", "grain_px"), [(10, 0.7), (20, 0)])
@pytest.mark.parametrize("energies", rods.PAIRS)
def test_iodine_and_bone_rods_of_the_same_hu_come_apart(decompose, energies, noise_hu, grain_px):
    phantom = rods.iodine_and_bone(energies)
    pair = rods.scan(phantom, energies, noise_hu, grain_px)
    maps, summary = decompose(pair, energies=energies, derive="iodine_mg_ml,vmi70,vnc")
    iodine = maps["iodine_mg_ml"]

    assert (summary["spectral_source"], summary["energies"]) == ("measured", energies.split(","))
    for rod in phantom:
        assert iodine[rod.core].mean() == pytest.approx(rod.mg_ml, abs=0.3, rel=0.05)
        if rod.mg_ml >= 2:
            assert rods.edge_width(iodine, rod) <= 1.5 * rods.edge_width(pair[0], rod)
        if "keV" in energies:
            assert iodine[rod.core].std() <= 0.25
            expected = rods.hu(rod.material, "70keV")
            assert maps["vmi70"][rod.core].mean() == pytest.approx(expected, abs=8)
            native = rods.hu(rod.material | {"I": 0}, "70keV")
            assert maps["vnc"][rod.core].mean() == pytest.approx(native, abs=10)


@pytest.mark.parametrize("energies", rods.PAIRS)
def test_monoenergetic_images_hold_outside_the_basis(decompose, energies):
    phantom = rods.on_rings([(plastic, 0) for plastic in rods.PLASTICS.values()])
    pair = rods.scan(phantom, energies, noise_hu=10)
    maps, _ = decompose(pair, energies=energies, derive="vmi65,VMI70,residual")
    for rod in phantom:
        for kev in (65, 70):
            expected = rods.hu(rod.material, f"{kev}keV")
            assert maps[f"vmi{kev}"][rod.core].mean() == pytest.approx(expected, abs=5)
    water, _, _, teflon = (maps["residual"][rod.core].mean() for rod in phantom)
    assert teflon > 10 * water


def test_a_calibration_mends_another_scanners_iodine(run_config, decompose, tmp_path):
    phantom = rods.iodine_and_bone("80kVp,140kVp")
    pair = rods.scan(phantom, "80kVp,140kVp", noise_hu=10)
    pair[0] += 0.15 * (pair[0] - 45).clip(min=0)
    rows = [("Muscle", phantom[0], ""), ("bone", phantom[-1], "")]
    rows += [("iodine", rod, str(rod.mg_ml)) for rod in phantom[3:5]]
    lines = [f"{name};{r.column * 0.7:.2f};{r.row * 0.7:.2f};0;8;{mg}" for name, r, mg in rows]
    table = tmp_path / "rois.csv"
    table.write_text(
        "\n".join(["Material;x_mm;y_mm;z_mm;radius_mm;mg_ml", *lines]).replace(".", ",")
    )
    flags = {"rois": table, "energies": "80kVp,140kVp", "output_dir": tmp_path}
    assert run_config(CALIBRATE, **save_pair(tmp_path, pair), **flags).status == 0

    def errors(**flags):
        iodine = decompose(pair, derive="iodine_mg_ml", **flags)[0]["iodine_mg_ml"]
        return [abs(iodine[r.core].mean() - r.mg_ml) / max(0.3, r.mg_ml / 20) for r in phantom]

    assert max(errors(energies="80kVp,140kVp")) > 3
    assert max(errors(basis=tmp_path / "basis.yaml")) <= 1


@pytest.mark.parametrize("method", ["inversion", "denoised", "pwls"])
def test_a_users_basis_works_without_weights(decompose, tmp_path, method):
    basis = tmp_path / "phantom.yaml"
    basis.write_text(
        "materials:\n"
        "  Water: {formula: H2O, density_g_ml: 1}\n"
        "  teflon: {formula: C2F4, density_g_ml: 2.2}\n"
        "  iodine: {formula: H2O, density_g_ml: 1, dissolved_mg_ml: {I: 20}}\n"
    )
    water = {"H": 0.1119, "O": 0.8881}
    pair = np.zeros((2, 48, 48)) + np.random.default_rng(0).normal(0, 3, (2, 48, 48))
    for image, energy in zip(pair, ("50keV", "100keV"), strict=True):
        image[:, 24:] += rods.hu(water | {"I": 0.005}, energy)
    flags = {"basis": basis, "method": method, "energies": "50 keV, 100 keV"}
    maps, summary = decompose(pair, derive="iodine_mg_ml", **flags)
    assert maps.keys() == {"water", "teflon", "iodine", "iodine_mg_ml"}
    assert maps["iodine_mg_ml"][:, 28:44].mean() == pytest.approx(5, abs=0.2)
    assert summary["basis"]["water"]["hu"] == pytest.approx([0, 0], abs=0.1)

    basis.write_text(basis.read_text().replace("I: 20", "I: 10"))
    assert decompose(pair, derive="iodine_mg_ml", **flags)[0]["iodine"][:, 28:44].mean() > 0.45


@pytest.mark.parametrize(
    ("order", "flags", "expected"),
    [
        ((1, 0), {}, "look swapped"),
        ((0, 0), {}, "the same image"),
        ((0, 1), {"energies": "140kVp,80kVp"}, "swapped"),
        ((0, 1), {"energies": "80,140"}, "'80' is no energy"),
        ((0, 1), {"energies": "80kVp,900kVp"}, "got 900"),
        ((0, 1), {"energies": None}, "energies are not stated"),
        ((0, 1), {"derive": "vmi30"}, "vmi30"),
        ((0, 1), {"basis": "breast"}, "measured at 50kVp,80kVp"),
        ((0, 1), {"basis": "abdomen"}, "train.json --basis abdomen"),
        ((0, 1), {"basis": "oncology", "method": "pwls", "derive": "vnc"}, "dissolved iodine"),
    ],
)
def test_a_bad_pair_is_refused(run_config, small_pair, tmp_path, order, flags, expected):
    flags = {"energies": "80kVp,140kVp", **flags, **save_pair(tmp_path, small_pair[list(order)])}
    assert expected in run_config(DECOMPOSE, output_dir=tmp_path / "out", **flags).error
    assert not list(tmp_path.glob("out/*/"))


def test_a_pair_on_two_grids_is_refused(run_config, small_pair, tmp_path):
    paths = save_pair(tmp_path, [small_pair[0], small_pair[1, 1:]])
    outcome = run_config(DECOMPOSE, output_dir=tmp_path, energies="80kVp,140kVp", **paths)
    assert "different grids" in outcome.error


def test_a_table_of_pairs_is_a_cohort(run_config, small_pair, tmp_path):
    save_pair(tmp_path / "a", small_pair)
    table = tmp_path / "pairs.csv"
    table.write_text("id,Low,High\n007,a/low.nii,a/high.nii\n8,a/low.nii,a/missing.nii\n")
    outcome = run_config(
        DECOMPOSE, input=table, energies="80kVp,140kVp", output_dir=tmp_path / "out"
    )
    assert "missing.nii" in outcome.error
    rows = csv.DictReader((tmp_path / "out/cohort.csv").read_text("utf-8-sig").splitlines())
    found = [(row["id"], row["status"], row["spectral_source"]) for row in rows]
    assert found == [("007", "ok", "measured"), ("8", "failed", "")]


def test_one_dicom_folder_gives_the_energies_and_gets_maps_back(run_config, tmp_path):
    hu = rods.scan(rods.iodine_and_bone("50keV,100keV"), "50keV,100keV", 10)[:, ::3, ::3].round()
    for number, (kev, image) in enumerate([(100, hu[1]), (50, hu[0])], start=1):
        tags = {"SeriesNumber": number, "SeriesDescription": f"MonoE {kev}keV[HU]", "KVP": 120}
        save(tmp_path / "study", ct_series(hu=image, **tags))
    flags = {"input": tmp_path / "study", "input_high": tmp_path / "study", "output_dir": tmp_path}
    outcome = run_config(DECOMPOSE, derive="iodine_mg_ml,vmi50", output_format="dicom", **flags)
    assert outcome.status == 0

    (summary,) = tmp_path.glob("*/summary.json")
    assert json.loads(summary.read_text())["energies"] == ["50keV", "100keV"]
    vmi, iodine = (
        pydicom.dcmread(next(summary.parent.glob(f"dicom/{name}/*.dcm")))
        for name in ("vmi50", "iodine_mg_ml")
    )
    assert vmi.pixel_array[0] == pytest.approx(hu[0], abs=3)
    assert "estimate" not in iodine.SeriesDescription
    mapping = iodine.SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence[0]
    assert mapping.MeasurementUnitsCodeSequence[0].CodeValue == "mg/mL"
    assert np.percentile(iodine.pixel_array, 99.8) == pytest.approx(15, abs=1)


def test_derived_maps_of_one_energy_are_marked_as_estimates(run_config, torso, tmp_path):
    flags = {"derive": "iodine_mg_ml,vnc,vmi40", "output_dir": tmp_path}
    assert run_config(DECOMPOSE, input=torso, **flags).status == 0
    files = {p.name[:-7]: nib.load(p) for p in tmp_path.glob("torso/*.nii.gz")}
    assert all(b"estimate" in bytes(image.header["descrip"]) for image in files.values())
    mg_ml, scan = files["iodine_mg_ml"].get_fdata(), nib.load(torso).get_fdata()
    enhanced = mg_ml > 2
    assert enhanced.any()
    assert (scan - files["vnc"].get_fdata())[enhanced] == pytest.approx(
        27 * mg_ml[enhanced], rel=0.03
    )
    assert (files["vmi40"].get_fdata() > scan + 100)[enhanced].all()


@pytest.mark.parametrize("basis", ["abdomen", "pneumonia", "oncology"])
def test_the_papers_bases_work_from_one_energy(run_config, torso, tmp_path, basis):
    flags = {"basis": basis, "method": "inversion", "output_dir": tmp_path}
    assert run_config(DECOMPOSE, input=torso, **flags).status == 0
    values = json.loads((tmp_path / "torso/summary.json").read_text())["basis"]
    explained = sum(
        nib.load(tmp_path / f"torso/{name}.nii.gz").get_fdata() * entry["hu"][0]
        for name, entry in values.items()
    )
    scan = nib.load(torso).get_fdata()
    assert np.median(np.abs(explained - scan)[(scan > -200) & (scan < 90)]) < 15
