"""``downstream_diagnosis``'s ``compare``."""

import csv
import json

import numpy as np
import pytest
from bs4 import BeautifulSoup

# The raw-data paper's figures for its test cohort.
PUBLISHED = {"ct_1": 0.807, "ct_2": 0.760, "ct_3": 0.773, "ct_4": 0.833, "re4": 0.867}
PUBLISHED |= {"dm2": 0.782, "re3": 0.800, "raw_prob": 0.782, "rx1": 0.853}


@pytest.fixture
def compare(run_config, tmp_path):
    def run(table, **flags):
        outcome = run_config(
            "downstream_diagnosis/compare", input=table, output_dir=tmp_path, **flags
        )
        assert outcome.status == 0, outcome.stderr
        page = BeautifulSoup((tmp_path / "report.html").read_bytes(), "html.parser")
        return json.loads((tmp_path / "statistics.json").read_bytes()), page

    return run


@pytest.fixture
def table(tmp_path):
    """A poor model, a good one whose probabilities are all low, and other columns."""
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    columns = {
        "label": labels,
        "split": ["validation"] * 40 + ["test"] * 80,
        "Poor $1$": rng.random(120),
        "<b>v1.2": 0.1 * labels + 0.12 * rng.random(120),
        "gappy": ["", *rng.random(119)],
        "age": np.arange(120),
        "reader": ["" if n > 99 else label for n, label in enumerate(labels)],
    }
    with (tmp_path / "models.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return tmp_path / "models.csv"


def test_the_papers_figures_also_from_a_german_excel(compare, shared_data, tmp_path):
    table = shared_data / "rawdata_gain/result_prob/raw_test.csv"
    found, page = compare(table, baseline="ct_4")
    aurocs = {name: found["models"][name]["auroc"] for name in PUBLISHED}
    assert aurocs == pytest.approx(PUBLISHED, abs=0.0005)
    assert found["comparisons"]["re4"]["delong_p"] == pytest.approx(0.35005, abs=0.00001)
    assert found["models"]["raw_prob"]["auroc_ci"] == pytest.approx([0.592, 0.924], abs=0.02)
    assert list(found["skipped"]) == ["order"]
    assert page.select_one(".finding").text.startswith("No significant difference")

    german = table.read_text().replace(",", ";").replace(".", ",")
    (tmp_path / "de.csv").write_text(
        f"Testkohorte{';' * 18}\n{german}", "utf-8-sig", newline="\r\n"
    )
    again, _ = compare(tmp_path / "de.csv", baseline="ct_4")
    assert (again["models"], again["comparisons"]) == (found["models"], found["comparisons"])


def test_thresholds_subgroups_readers_and_names_that_stay_text(compare, table):
    found, page = compare(table, subgroups="age:59", readers="reader")
    good = found["models"]["<b>v1.2"]
    assert (found["cases"], list(found["skipped"])) == (80, ["gappy"])
    assert good["accuracy"] > 0.8  # At 0.5 it would call every case negative.
    assert [group["cases"] for group in found["subgroups"]["age"].values()] == [20, 60]
    assert (found["readers"]["reader"]["cases"], found["readers"]["reader"]["accuracy"]) == (60, 1)
    assert "<b>v1.2 is significantly better than Poor $1$" in page.select_one(".finding").text
    assert not page.find_all(["b", "script", "link"])
    assert {image["src"][:15] for image in page.find_all("img")} == {"data:image/png;"}
    assert "Poor $1$ is significantly worse" in compare(table, baseline="<B>V1.2")[0]["finding"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"baseline": "best"}, "use one of Poor $1$, <b>v1.2"),
        ({"baseline": "gappy"}, "row 2: gappy is empty"),
        ({"subgroups": "sex"}, "--subgroups sex is no column"),
        ({"readers": "age"}, "age '2' is no label"),
    ],
)
def test_a_column_that_will_not_do_is_refused(run_config, table, tmp_path, flags, cause):
    outcome = run_config("downstream_diagnosis/compare", input=table, output_dir=tmp_path, **flags)
    assert cause in outcome.error


def test_unknown_words_are_asked_about_and_a_covariate_is_no_baseline(
    run_config, compare, tmp_path
):
    table = tmp_path / "models.csv"
    table.write_text("label,male,model\n" + "luad,1,0.9\nlusc,1,0.2\nluad,0,0.8\nlusc,0,0.1\n")
    outcome = run_config("downstream_diagnosis/compare", input=table, output_dir=tmp_path)
    assert "of luad or of lusc; name that class with --positive" in outcome.error
    found, _ = compare(table, positive="luad")
    assert found["baseline"] == "model"
    assert {name: own["auroc"] for name, own in found["models"].items()} == {
        "male": 0.5,
        "model": 1,
    }


def test_the_users_own_report_is_not_overwritten(run_config, table, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    outcome = run_config("downstream_diagnosis/compare", input=table, output_dir=tmp_path)
    assert "was not written by spectralzoo" in outcome.error
    assert (tmp_path / "report.html").read_text() == "mine"
