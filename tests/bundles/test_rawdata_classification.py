"""``train``, ``evaluate``, ``inference`` and ``study`` of the raw-data bundle."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import torch

from spectralzoo.analysis.comparison import Predictions
from spectralzoo.io.case_table import read_cases
from spectralzoo.io.errors import InputError
from spectralzoo.io.rawdata_files import write_geometry, write_views
from spectralzoo.io.tables import read_table, write_table
from spectralzoo.physics.helix import Helix
from spectralzoo.workflows.classification.compare import model_columns
from spectralzoo.workflows.classification.recipe import load_recipe
from spectralzoo.workflows.classification.results import Results
from spectralzoo.workflows.classification.subgroups import Subgroups
from spectralzoo.workflows.rawdata import SIMULATED
from spectralzoo.workflows.rawdata.sections import corrections
from tests.bundles.test_rawdata_locate import save
from tests.physics.phantoms import distances, grid_about

NAME = "rawdata_nodule_classification"
BUNDLE = Path(__file__).resolve().parents[2] / "bundles" / NAME


def nodule(folder, name, radius, centre=(0, 0, 0), shape=(36, 36, 12), step=1.0, noise=20):
    """A row for a ball of water in plain lung."""
    affine = grid_about(centre, shape, np.diag([step, step, 1.0]))
    inside = distances(shape, affine, centre) < radius
    hu = np.where(inside, 0, -850) + np.random.default_rng(0).normal(0, noise, shape)
    return {
        "image": save(folder / f"{name}.nii", hu.astype(np.int16), affine),
        "mask": save(folder / f"{name}_mask.nii", inside.astype(np.uint8), affine),
    }


def table(path, rows):
    write_table(path, rows)
    return path


def probabilities(folder):
    with (folder / "predictions.csv").open(newline="") as file:
        return np.array([float(row["probability"] or "nan") for row in csv.DictReader(file)])


def examples(folder, rows, **settings):
    reader = load_recipe(BUNDLE, "inference.json", settings).build()("reader")
    return [reader(row) for row in read_table(table(folder / "rows.csv", rows)).rows]


@pytest.fixture(scope="module")
def nodules(tmp_path_factory):
    """Twenty crops, of which the large balls are labelled 1."""
    folder, splits = tmp_path_factory.mktemp("nodules"), ["train"] * 10 + ["val"] * 2 + ["test"] * 8
    rows = [
        {
            **nodule(folder, index, 2 + 6 * (index % 2) + index / 40, centre=(index, 0, 0)),
            **{"label": index % 2, "split": split, "age": 50 + index},
        }
        for index, split in enumerate(splits)
    ]
    return table(folder / "nodules.csv", rows)


def test_a_trained_bundle_has_learnt_and_runs_alone(run_config, nodules, tmp_path):
    flags = {"input": nodules, "cache": nodules.parent / "cache"}
    outcome = run_config(f"{NAME}/train", output_dir=tmp_path, max_steps=30, **flags)
    assert outcome.status == 0, outcome.stderr
    assert json.loads((tmp_path / "metrics.json").read_text())["auroc"] == 1
    assert SIMULATED in (tmp_path / "report.html").read_text()
    run_config(tmp_path / "bundle/configs/inference.json", output_dir=tmp_path / "again", **flags)
    assert probabilities(tmp_path / "again") == pytest.approx(probabilities(tmp_path), abs=1e-5)


def test_weights_bring_the_window_that_they_were_trained_on(run_config, nodules, tmp_path):
    rows = [{**row, "label": "ny"[int(row["label"])]} for row in read_table(nodules).rows]
    flags = {"input": table(tmp_path / "named.csv", rows), "output_dir": tmp_path / "trained"}
    own = {"step_mm": 0.5, "scanner#pitch": 1.2, "max_steps": 2}
    assert run_config(f"{NAME}/train", **own, **flags).status == 0
    bundle = tmp_path / "trained/bundle"
    study = "configs/study.json"
    assert (bundle / study).read_bytes() == (BUNDLE / study).read_bytes()
    flags |= {"output_dir": tmp_path, "cache": tmp_path / "trained/cache"}
    weights = bundle / "models/model.pt"
    for command, file in [("inference", weights), ("evaluate", shutil.copy(weights, tmp_path))]:
        assert run_config(f"{NAME}/{command}", weights=file, **flags).status == 0
        expected = probabilities(tmp_path / "trained")
        assert probabilities(tmp_path) == pytest.approx(expected, abs=1e-6)


def test_the_shipped_model_suspects_the_large_balls(run_config, nodules, tmp_path):
    flags = {"input": nodules, "cache": nodules.parent / "cache", "output_dir": tmp_path}
    assert run_config(f"{NAME}/evaluate", **flags).status == 0
    found = probabilities(tmp_path)
    assert found[::2].max() < 0.5 < found[1::2].min()


def test_the_shipped_model_suspects_a_nodule_in_a_whole_scan(run_config, shared_data, tmp_path):
    scan = shared_data / "ct_test/chest_contrast"
    rows = [{"image": scan, "x_mm": 56.0, "y_mm": 86.0, "z_mm": -116.0}, {"image": scan}]
    outcome = run_config(
        f"{NAME}/inference", input=table(tmp_path / "t.csv", rows), output_dir=tmp_path
    )
    assert "row 3: locates no lesion" in outcome.error
    assert probabilities(tmp_path)[0] > 0.8


def test_a_study_gives_the_papers_analysis(run_config, nodules, tmp_path):
    flags = {"network": "resnet18,densenet121", "ct_model": "ctm3", "ct_size": 12, "max_steps": 2}
    outcome = run_config(
        f"{NAME}/study", input=nodules, output_dir=tmp_path, subgroups="age", **flags
    )
    assert outcome.status == 0, outcome.stderr
    found = json.loads((tmp_path / "statistics.json").read_text())
    fusions = ["ctm3_resnet18", "ctm3_densenet121"]
    assert [*found["models"]] == ["ctm3", *fusions, "resnet18", "densenet121"]
    assert {found["comparisons"][name]["baseline"] for name in fusions} == {"ctm3"}
    assert [*found["corrections"]] == fusions
    assert [*found["attention"]] == [*found["clusters"]] == [*found["models"]][1:]
    assert "age" in found["subgroups"]
    assert SIMULATED in (tmp_path / "report.html").read_text()


def test_neither_the_crops_size_nor_the_masks_reaches_the_window(tmp_path):
    tight = nodule(tmp_path, "tight", 1.9, shape=(22, 24, 6), noise=0)
    wide = nodule(tmp_path, "wide", 1.9, shape=(60, 70, 40), noise=0)
    loose = {**wide, "mask": nodule(tmp_path, "loose", 5)["mask"]}
    first, *others = (one["raw"] for one in examples(tmp_path, [tight, wide, loose], photons=0))
    for other in others:
        assert (other - first).abs().max() < 1e-4


def test_a_position_outranks_the_masks_centroid(tmp_path):
    row, position = nodule(tmp_path, "ball", 3, noise=0), {"x_mm": 4, "y_mm": 0, "z_mm": 0}
    rows = [{**row, **position}, {**row, **position, "mask": ""}]
    both, alone = examples(tmp_path, rows, photons=0)
    assert torch.equal(both["raw"], alone["raw"])
    assert 0 < both["shadow"].sum() < alone["shadow"].sum()


@pytest.mark.parametrize(("cases", "steps"), [(640, 250), (32_000, 12_000)])
def test_a_large_table_is_trained_for_longer(cases, steps):
    recipe = load_recipe(BUNDLE, "train.json", {"train#dataset": range(cases)}, device="cpu")
    assert recipe.build()("training").budget.steps == steps


@pytest.mark.parametrize("scale", [-1, 50_000])
def test_raw_data_in_other_units_is_refused(tmp_path, scale):
    helix, path = Helix(channels=60, views_per_turn=12).covering(0, 0), tmp_path / "counts.nii"
    with write_views(path, helix.geometry().detector, range(helix.views), "f4", "") as write:
        write(np.full((helix.views, helix.rows, helix.channels), 3.0 * scale))
    write_geometry(path, helix, {})
    with pytest.raises(InputError, match=r"counts\.nii' averages .* give line integrals"):
        examples(tmp_path, [{"rawdata": path, "x_mm": 0, "y_mm": 0, "z_mm": 0}])


@pytest.mark.parametrize(("window", "size"), [("following", None), ("reduction", [6, 32, 64])])
def test_stored_raw_data_gives_what_its_ct_gives(run_config, tmp_path, window, size):
    row = nodule(tmp_path, "whole", 7, shape=(90, 90, 50), step=2.0, noise=0)
    settings = {"views_per_turn": 48, "photons": 0}
    run_config(
        f"{NAME}/simulate", input=row["image"], mask=row["mask"], output_dir=tmp_path, **settings
    )
    stored = {"rawdata": tmp_path / "whole/rawdata.nii", "mask": row["mask"]}
    settings = {"scanner#views_per_turn": 48, "photons": 0, "window": window, "size": size}
    one, other = examples(tmp_path, [row, stored], **settings)
    assert one["raw"].shape == other["raw"].shape == one["shadow"].shape
    assert one["notes"] == other["notes"] == [SIMULATED]
    # The two scans start at different angles.
    for part in (one["shadow"], ~one["shadow"]):
        assert one["raw"][part].mean() / other["raw"][part].mean() == pytest.approx(1, abs=0.05)


def test_the_ct_models_see_the_patient_that_was_projected(tmp_path):
    (example,) = examples(tmp_path, [nodule(tmp_path, "ball", 5, noise=0)], ct_model="ctm1")
    cube = example["cube"][0]
    assert cube[11:13, 11:13, 11:13].numpy() == pytest.approx(0, abs=20)
    assert torch.count_nonzero(cube[9:15, 4:20, 4:20] > -425) * 1.25**3 == pytest.approx(
        480, rel=0.1
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"ct_model": "ctm1"}, "A fusion corrects a trained CT model"),
        ({"ct_model": "ctm1", "ct_weights": "ct.pt", "folds": 3}, "a CT model for each fold"),
        ({"network": "vgg"}, "--network vgg is unknown"),
        ({"scanner#ptich": 1}, "A scanner has no ptich"),
        ({"size": 5}, "--size takes views, rows and channels"),
    ],
)
def test_impossible_models_are_refused(run_config, nodules, tmp_path, flags, complaint):
    assert (
        complaint in run_config(f"{NAME}/train", input=nodules, output_dir=tmp_path, **flags).error
    )


def results_of(path, baselines):
    cases = read_cases(path, inputs=())
    models = {name: Predictions.at(found, 0.5) for name, found in model_columns(cases)[0].items()}
    return Results(cases, np.arange(len(cases)), models, baselines)


def test_corrected_and_spoiled_cases_are_counted(tmp_path):
    (tmp_path / "t.csv").write_text("label,ct,a,b\n1,0,1,1\n1,0,1,0\n0,1,1,1\n0,0,1,0\n1,1,1,1\n")
    found = corrections(results_of(tmp_path / "t.csv", {"a": "ct", "b": "ct"})).statistics
    assert [*found["corrections"]["a"].values()] == [3, 2, 2, 1]
    assert found["agreement"]["ct"] == {
        "corrected_by_any": 2,
        "corrected_by_several": 1,
        "spoiled_by_any": 1,
        "spoiled_by_several": 0,
    }


def test_the_authors_tables_give_the_papers_subgroups(shared_data, tmp_path):
    folder, patients = shared_data / "rawdata_gain", {}
    for path in folder.glob("table/*.xlsx"):
        header, *rows = openpyxl.load_workbook(path).active.values
        for row in (dict(zip(header, row, strict=True)) for row in rows):
            patients[row["order"]] = {key: row[key] for key in ("age", "gender", "size_slice")}
    rows = [row for path in folder.glob("result_prob/*.csv") for row in read_table(path).rows]
    joined = [{**row, **patients[int(row["order"])]} for row in rows]
    results = results_of(table(tmp_path / "joined.csv", joined), {})
    wanted = {name: results.predictions[name] for name in ("ct_4", "re4", "rx3", "rx4")}
    # The paper says that it cuts size at 23 mm, but its figures are those of the median, 24.
    subgroups = Subgroups(results.cases, "age:60,gender,size_slice")
    found = subgroups(replace(results, predictions=wanted)).statistics["subgroups"]
    for (column, group), published in {
        ("age", "<= 60"): {"ct_4": 0.831, "rx4": 0.837},
        ("age", "> 60"): {"ct_4": 0.790, "rx4": 0.845},
        ("gender", "1"): {"ct_4": 0.804, "rx4": 0.810},
        ("gender", "0"): {"ct_4": 0.823, "rx3": 0.885},
        ("size_slice", "<= 24"): {"ct_4": 0.806, "rx3": 0.847},
        ("size_slice", "> 24"): {"ct_4": 0.819, "re4": 0.833},
    }.items():
        ours = {name: found[column][group]["models"][name]["auroc"] for name in published}
        assert ours == pytest.approx(published, abs=0.0006)
