"""``downstream_diagnosis``'s commands, on small scans with planted lesions."""

import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
import yaml
from bs4 import BeautifulSoup
from mlflow import MlflowClient
from monai.bundle import load

from spectralzoo.cli import main
from spectralzoo.io.case_table import read_cases
from spectralzoo.io.errors import InputError
from spectralzoo.workflows.classification import model as model_module
from spectralzoo.workflows.classification.examples import read_examples
from spectralzoo.workflows.classification.recipe import load_recipe
from spectralzoo.workflows.classification.splits import make_folds
from spectralzoo.workflows.classification.trained import as_trained
from spectralzoo.workflows.decomposer import MaterialMapper
from spectralzoo.workflows.demo import write_torso_scan
from spectralzoo.workflows.diagnosis.arms import study_arms
from spectralzoo.workflows.diagnosis.networks import NETWORKS
from tests.io.synthetic import ct_series, save, save_nifti

BUNDLES = Path(__file__).resolve().parents[2] / "bundles"
BUNDLE = BUNDLES / "downstream_diagnosis"
TASKS = sorted(path.stem for path in BUNDLE.glob("configs/tasks/*.yaml"))
SHAPE = (24, 24, 6)
QUICK = {"max_steps": 30, "batch_size": 8}


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_bytes())


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Rows for 60 scans of noisy lung. Only a ball, at any place, tells label 1 from 0."""
    folder, rng, rows = tmp_path_factory.mktemp("Jane Roe"), np.random.default_rng(0), []
    for index in range(60):
        hu, (x, y), z = rng.normal(-800, 60, SHAPE), rng.integers(4, 20, 2), rng.choice([1, 4])
        distance = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - [x, y, z], axis=-1)
        hu[distance < 2] += 840 * (index % 2)
        save_nifti(folder / f"{index}.nii", hu.astype(np.int16), np.eye(4))
        row = {"image": folder / f"{index}.nii", "label": index % 2, "patient": f"Roe{index // 2}"}
        rows.append({**row, "place": f"{z} {y} {x}"})
    return rows


@pytest.fixture
def run(run_config, planted, tmp_path):
    """Run a command on rows, and return its output folder. The maps are made only once."""
    cache = planted[0]["image"].with_name("cache")

    def run(config, rows, bundle=BUNDLE, **flags):
        table, folder = write_csv(tmp_path / f"{config}.csv", rows), tmp_path / config
        outcome = run_config(
            bundle / f"configs/{config}.json", input=table, output_dir=folder, cache=cache, **flags
        )
        assert outcome.status == 0, outcome.stderr
        return folder

    return run


def runs_in(store):
    client = MlflowClient(store)
    experiment = client.get_experiment_by_name("downstream_diagnosis")
    return client.search_runs([experiment.experiment_id], order_by=["start_time"])


def recipe_for(folder, **entries):
    return load_recipe(BUNDLE, "train.json", {}, output_dir=folder, device="cpu", **entries)


def test_the_decomposition_is_the_other_bundles():
    ours, theirs = BUNDLE / "models/decomposition", BUNDLES / "mmdx_decomposition/models"
    assert (ours / "model.pt").read_bytes() == (theirs / "model.pt").read_bytes()


def test_a_trained_bundle_gives_the_same_probabilities_with_no_further_flag(run, planted):
    names = ["007", "7", "NA", "=1+1", "<b>", *range(100, 155)]
    rows = [
        {"ID": name, **row, "label": ["None", "Ball"][row["label"]]}
        for name, row in zip(names, planted, strict=True)
    ]
    trained = run("train", rows, images="both", positive="ball", folds=2, **QUICK)
    assert read_json(trained / "metrics.json")["auroc"] > 0.95
    crossed = read_csv(trained / "predictions.csv")
    assert len({(row["patient"], row["fold"]) for row in crossed}) == 30

    scored = run("evaluate", rows[:20], trained / "bundle")
    metrics = read_json(scored / "metrics.json")
    assert metrics["threshold"] == read_json(trained / "metrics.json")["threshold"] != 0.5
    assert (metrics["auroc"], metrics["classes"]) == (1, {"none": 10, "ball": 10})
    unlabelled = [{"ID": row["ID"], "image": row["image"]} for row in rows[:5]]
    found = read_csv(run("inference", unlabelled, trained / "bundle") / "predictions.csv")
    assert list(found[0]) == ["ID", "image", "probability"]
    assert [row["ID"] for row in found] == ["007", "7", "NA", "'=1+1", "<b>"]
    expected = [float(row["probability"]) for row in read_csv(scored / "predictions.csv")[:5]]
    assert [float(row["probability"]) for row in found] == pytest.approx(expected, abs=0.01)


def test_weights_bring_their_bundles_settings_but_never_its_code(
    run_config, run, planted, tmp_path
):
    rows = [{**row, "label": ["no", "yes"][row["label"]]} for row in planted]
    bundle = run("train", rows, **QUICK) / "bundle"
    weights = bundle / "models/model.pt"
    metrics = read_json(run("evaluate", rows[:8], weights=weights, threshold=0.9) / "metrics.json")
    assert (metrics["auroc"], metrics["threshold"], list(metrics["classes"])) == (
        1,
        0.9,
        ["no", "yes"],
    )
    (bundle / "configs/inference.json").write_text('{"size": ["$1 + 1", 24, 24]}')
    flags = {"input": tmp_path / "evaluate.csv", "output_dir": tmp_path, "weights": weights}
    assert "its own bundle" in run_config("downstream_diagnosis/inference", **flags).error


def test_a_retrained_model_keeps_its_input_wherever_its_file_goes(run, planted, tmp_path):
    mine, state = tmp_path / "Roe.pt", torch.load(BUNDLE / "models/decomposition/model.pt")
    state["generator.unet.head.bias"] += 1
    torch.save(state, mine)
    rows = [{**row, "label": ["luad", "lusc"][row["label"]]} for row in planted[:12]]
    flags = {"images": "mdi", "without": "air", "region": "lesion", "voxel_mm": "1,0.5,0.5"}
    trained = run("train", rows, decomposition=mine, max_steps=2, **flags)
    bundle, report = trained / "bundle", (trained / "report.html").read_text()
    assert "is of the class lusc. Only the alphabet chose it" in report
    assert "a box of 16 x 16 mm, 3 mm thick" in report
    assert (bundle / "models/decomposition/model.pt").read_bytes() == mine.read_bytes()
    metadata = read_json(bundle / "configs/metadata.json")
    formats = metadata["network_data_format"]
    assert formats["inputs"]["image"]["num_channels"] == 4
    assert formats["outputs"]["pred"]["channel_def"] == {"0": "luad", "1": "lusc"}
    assert metadata["data_source"].startswith("Retrained on the user's own data")

    weights = bundle / "models/model.pt"
    network = load("bundle", bundle_dir=trained, device="cpu")
    assert torch.equal(network.head.weight, torch.load(weights)["head.weight"])
    assert b"Roe" not in weights.read_bytes()

    def settings(root, weights, **flags):
        recipe = load_recipe(root, "inference.json", {"weights": weights, **flags})
        part = as_trained(recipe).build()
        names = ("classes", "threshold", "images", "without", "voxel_mm")
        return *map(part, names), part("decomposition").read_bytes()

    copy, other = shutil.copy(weights, tmp_path), shutil.copytree(BUNDLE, tmp_path / "other")
    expected = settings(bundle, weights)
    assert settings(BUNDLE, weights) == settings(BUNDLE, copy, decomposition=mine) == expected
    assert settings(other, shutil.copy(weights, other / "models"), decomposition=mine) == expected
    with pytest.raises(InputError, match="trained with its own --decomposition"):
        settings(BUNDLE, copy)


@pytest.mark.parametrize(("radius_mm", "box_mm"), [(4, 20), (29, 90)])
def test_the_box_holds_the_tables_usual_lesion(run, planted, tmp_path, radius_mm, box_mm):
    offsets = 2 * (np.moveaxis(np.indices((40, 40, 40)), 0, -1) - 19.5)
    ball = np.linalg.norm(offsets, axis=-1) < radius_mm
    mask = save_nifti(tmp_path / "mask.nii", ball.astype(np.uint8), np.diag([2.0, 2, 2, 1]))
    rows = [{**row, "x_mm": 12, "y_mm": 12, "z_mm": 3, "mask": mask} for row in planted[:12]]
    trained = read_json(run("train", rows, max_steps=1) / "bundle/configs/inference.json")
    assert 32 * trained["voxel_mm"][2] == box_mm


def test_the_configs_agree_on_their_defaults():
    train, study, inference, evaluate = (
        read_json(BUNDLE / f"configs/{name}.json")
        for name in ("train", "study", "inference", "evaluate")
    )
    wiring = {"imports", "cases", "initialize", "run"}
    for first, second, others in [
        (train, study, {"images"}),
        (inference, evaluate, set()),
        (train, inference, {"weights", "region", "voxel_mm", "batch_size", "model", "recipe"}),
    ]:
        assert {
            key for key in first.keys() & second.keys() if first[key] != second[key]
        } - wiring == others


def test_three_classes_and_early_stopping(run, planted, shared_store):
    rows = [
        {**row, "label": "b" if row["label"] else "ac"[n % 4 // 2]} for n, row in enumerate(planted)
    ]
    trained = run("train", rows, epochs=100, patience=2, batch_size=16)
    first = read_csv(trained / "predictions.csv")[0]
    assert sum(float(first[f"probability_{name}"]) for name in "abc") == pytest.approx(1)
    client, run_id = MlflowClient(shared_store), runs_in(shared_store)[-1].info.run_id
    history = sorted(
        (m.step, m.value) for m in client.get_metric_history(run_id, "validation.cases.auroc")
    )
    best_step = max(history, key=lambda point: point[1])[0]
    assert best_step == history[-3][0]
    assert f"| step | {best_step} |" in (trained / "bundle/docs/README.md").read_text()


def test_grad_cam_is_hottest_on_the_lesion_that_decides_the_label(planted, tmp_path):
    cases = read_cases(write_csv(tmp_path / "cases.csv", planted))
    recipe = recipe_for(tmp_path, region="whole", size=SHAPE[::-1], max_steps=60, batch_size=8)
    examples = read_examples(cases, recipe.build()("reader"), tmp_path / "cache")
    (fold,) = make_folds(cases, 1, 0)
    model, _ = model_module.fit(recipe, examples, fold)
    rows = fold.test[cases.labels[fold.test] == 1]
    maps = model.grad_cam(examples.subset(rows), "feature_map", SHAPE[::-1])
    assert len(rows) == 6
    for row, heat in zip(rows, maps, strict=True):
        hottest = np.unravel_index(int(heat.argmax()), heat.shape)
        assert np.linalg.norm(np.array(planted[row]["place"].split(), int) - hottest) < 4


def test_a_study_from_an_exported_bundle_is_not_repeated(run, planted, tmp_path, shared_store):
    main(["export", "downstream_diagnosis", str(tmp_path / "copy")])
    flags = {
        "external": write_csv(tmp_path / "external.csv", planted[48:]),
        "without": "air",
        **QUICK,
    }
    folder = run("study", planted[:48], tmp_path / "copy/downstream_diagnosis", **flags)
    found, count = read_json(folder / "statistics.json"), len(runs_in(shared_store))
    baselines = {name: test["baseline"] for name, test in found["comparisons"].items()}
    assert baselines == {"mdi": "sect", "mdi_without_air": "mdi"}
    assert all(scores["auroc"] > 0.9 for scores in found["models"].values())
    assert found["external"]["cases"] == 12
    assert found["external"]["models"]["mdi"]["auroc"] > 0.9
    assert len(found["clusters"]["mdi"]) == 5
    page = BeautifulSoup((folder / "report.html").read_bytes(), "html.parser")
    assert "For 48 of 48 cases: Only a crop exists" in page.text
    assert "Grad-CAM on the scan" in [image["alt"] for image in page.find_all("img")]

    flags |= {"device": "cpu", "window": "[-160,240]"}
    run("study", planted[:48], tmp_path / "copy/downstream_diagnosis", **flags)
    *earlier, second = runs_in(shared_store)
    assert len(earlier) == count
    assert "mdi_fold_1/train.loss" in earlier[-1].data.metrics.keys() - second.data.metrics.keys()
    assert read_json(folder / "statistics.json") == found


def test_with_shuffled_labels_a_study_reports_chance_and_no_gain(run, planted):
    labels = np.random.default_rng(0).permutation([row["label"] for row in planted])
    rows = [{**row, "label": label} for row, label in zip(planted, labels, strict=True)]
    finding = read_json(run("study", rows, folds=2, **QUICK) / "statistics.json")["finding"]
    assert finding.startswith("No significant difference")
    assert finding.endswith("No model is shown to do better than chance.")


def test_a_studys_flags_become_arms():
    arms = study_arms("swin,compact", "mdi", "routine,oncology", None, Path("w.pt"), Path("e.ts"))
    assert [(arm.name, arm.baseline) for arm in arms if "compact" not in arm.name] == [
        ("swin_sect", None),
        ("swin_mdi_routine", "swin_sect"),
        ("swin_mdi_oncology", "swin_sect"),
        ("swin_mdi_routine_finetuned", "swin_sect"),
        ("encoder_probe", "swin_mdi_routine"),
    ]
    assert [arm.name for arm in arms if arm.entries["weights"]] == [
        f"{network}_mdi_routine_finetuned" for network in ("swin", "compact")
    ]
    assert arms[-1].entries["images"] == "sect"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"network": "vgg"}, "use one of compact, resnet50"),
        ({"images": "maps"}, "use one of sect, mdi, both"),
        ({"without": "lead"}, "--without lead must name"),
        ({"size": "32"}, "--size takes slices, rows and columns"),
        ({"folds": 0}, "--folds is a whole number"),
        ({"batch_size": 1}, "--batch_size is a whole number above 1"),
        ({"external": "cases.csv"}, "is in --input too"),
        ({"input": "leaky.csv"}, "a patient in two splits (Roe0) in rows 2, 3"),
    ],
)
def test_a_study_is_refused_before_it_trains(
    run_config, planted, tmp_path, monkeypatch, flags, cause
):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "cases.csv", planted)
    leaky = [{**row, "split": "train" if n else "test"} for n, row in enumerate(planted)]
    write_csv(tmp_path / "leaky.csv", leaky)
    flags = {"input": "cases.csv", "output_dir": "out", **flags}
    assert cause in run_config("downstream_diagnosis/study", **flags).error
    assert not list(tmp_path.glob("out/trainings/*"))


def test_a_file_store_is_refused_before_any_scan_is_read(
    run_config, planted, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    table = write_csv(tmp_path / "cases.csv", planted)
    outcome = run_config("downstream_diagnosis/train", input=table, output_dir=tmp_path / "out")
    assert "sqlite:///" in outcome.error
    assert not (tmp_path / "out").exists()


def test_rows_that_cannot_be_scored_keep_their_place_and_say_why(run_config, planted, tmp_path):
    write_torso_scan(tmp_path / "torso.nii.gz", slices=3, size=48)
    save(tmp_path / "gap", ct_series((0, 2.5, 5, 10, 12.5, 15)))
    images = ["gone.nii", planted[0]["image"], "torso.nii.gz", "gap", planted[1]["image"]]
    rows = [{"image": image, "x_mm": "", "y_mm": "", "z_mm": ""} for image in images]
    rows[4] |= {"x_mm": -12, "y_mm": -12, "z_mm": 3}
    table = write_csv(tmp_path / "cases.csv", rows)
    outcome = run_config("downstream_diagnosis/inference", input=table, output_dir=tmp_path)
    assert "4 of 5 rows cannot be read (2, 4, 5, 6)" in outcome.error
    found = read_csv(tmp_path / "predictions.csv")
    assert [bool(row["probability"]) for row in found] == [False, True, False, False, False]
    causes = ["No such file", "", "add a mask or x_mm", "evenly spaced", "lies outside"]
    assert all(cause in row["error"] for cause, row in zip(causes, found, strict=True))


def test_maps_are_made_once_from_whole_slices_and_again_for_a_changed_scan(tmp_path, monkeypatch):
    widths, make_maps = [], MaterialMapper.__call__

    def recorded(mapper, hu, *arguments):
        widths.append(hu.shape[-1])
        return make_maps(mapper, hu, *arguments)

    monkeypatch.setattr(MaterialMapper, "__call__", recorded)
    table = write_csv(tmp_path / "cases.csv", [{"image": "a.nii", "x_mm": 9, "y_mm": 9, "z_mm": 0}])
    cases, counts = read_cases(table, labelled=False), []
    for images, seed in [("mdi", 0), ("both", None), ("mdi", 1)]:
        if seed is not None:
            hu = np.random.default_rng(seed).normal(-105, 5, (64, 64, 1))
            save_nifti(tmp_path / "a.nii", hu.astype(np.int16), np.diag([4.0, 4, 5, 1]))
        reader = recipe_for(tmp_path, region="lesion", images=images).build()("reader")
        examples = read_examples(cases, reader, tmp_path / "cache")
        counts.append(len(widths))
    assert (counts, set(widths)) == ([1, 1, 2], {64})
    assert examples[0]["fractions"][1].mean() > 0.8  # adipose
    assert not any("crop" in note for note in examples.notes[0])


def test_a_tube_voltage_in_volts_is_refused(planted, tmp_path):
    cases = read_cases(write_csv(tmp_path / "t.csv", [{**planted[0], "kvp": 12e4}]), labelled=False)
    with pytest.raises(InputError, match="is no tube voltage"):
        recipe_for(tmp_path, region="lesion", images="mdi").build()("reader")(cases.rows[0])


@pytest.mark.parametrize(("kvp", "energy"), [(140, "Sn140kVp"), (100, "100kVp")])
def test_a_table_that_repeats_the_voltage_keeps_the_filter(tmp_path, monkeypatch, kvp, energy):
    seen, make_maps = set(), MaterialMapper.__call__

    def recorded(mapper, hu, pixel_mm, energy):
        seen.add(str(energy))
        return make_maps(mapper, hu, pixel_mm, energy)

    monkeypatch.setattr(MaterialMapper, "__call__", recorded)
    slices = ct_series()
    for one in slices:
        one.KVP, one.FilterMaterial = 140, "TIN"
    save(tmp_path / "tin", slices)
    table = write_csv(tmp_path / "t.csv", [{"image": "tin", "kvp": kvp}])
    reader = recipe_for(tmp_path, region="whole", images="mdi").build()("reader")
    reader(read_cases(table, labelled=False).rows[0])
    assert seen == {energy}


@pytest.fixture(scope="module")
def torsos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torsos")
    rows = [{"image": f"{n}.nii.gz", "label": n, "mask": "mask.nii"} for n in (0, 1)]
    for seed in (0, 1):
        write_torso_scan(folder / f"{seed}.nii.gz", slices=2, size=48, seed=seed)
    scan = nibabel.load(folder / "0.nii.gz")
    nibabel.save(
        nibabel.Nifti1Image(np.ones(scan.shape, np.uint8), scan.affine), folder / "mask.nii"
    )
    return read_cases(write_csv(folder / "cases.csv", rows))


def test_the_papers_twenty_tasks_and_its_ntm_task_are_there():
    assert len(TASKS) == 21


@pytest.mark.parametrize("task", TASKS)
def test_each_task_takes_a_training_step(torsos, task):
    folder = torsos.table.path.parent
    recipe = recipe_for(
        folder, **yaml.safe_load((BUNDLE / f"configs/tasks/{task}.yaml").read_text())
    )
    assert recipe.entries["network"] in NETWORKS
    examples = read_examples(torsos, recipe.build()("reader"), folder / "cache")
    assert list(examples[0]["fractions"].shape) == [4, *recipe.entries["size"]]

    # The large networks take their step elsewhere, and on a full-sized view it would take minutes.
    recipe = recipe.where(network="compact", size=[3, 16, 16])
    examples = read_examples(torsos, recipe.build()("reader"), folder / "cache")
    part = recipe.where(**{"train#dataset": examples}).build()
    before = part("model").head.weight.clone()
    part("train#trainer").run()
    assert type(part("optimizer")) is torch.optim.AdamW
    assert (part("model").head.weight - before).abs().max().item() == pytest.approx(1e-3, rel=0.05)
