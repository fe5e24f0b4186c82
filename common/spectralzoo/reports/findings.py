"""Put the statistics of `analysis.comparison` into plain sentences and tables."""

from collections.abc import Mapping
from typing import Any

from spectralzoo.analysis.comparison import RATES
from spectralzoo.reports.sections import TextTable

SIGNIFICANCE = 0.05

_NONE = "\N{EN DASH}"


def finding(statistics: Mapping[str, Any]) -> str:
    """What was found, in a sentence or two that claim no more than the tests allow."""
    models, tests = statistics["models"], statistics["comparisons"]
    significant = [name for name, test in tests.items() if is_significant(test)]
    if len(models) == 1:
        sentences = [f"The AUROC is {estimate(next(iter(models.values())), 'auroc')}."]
    elif not tests:
        sentences = [
            f"{name} has an AUROC of {estimate(models[name], 'auroc')}." for name in models
        ]
    elif significant:
        sentences = [f"{_contrast(statistics, name)}." for name in significant]
        if others := len(tests) - len(significant):
            sentences.append(f"No significant difference in {others} of {len(tests)} comparisons.")
    elif len(tests) == 1:
        sentences = [f"No significant difference: {_contrast(statistics, *tests)}."]
    else:
        largest = max(tests, key=lambda name: tests[name]["auroc_difference"] or 0)
        sentences = [
            f"No significant difference in any of the {len(tests)} comparisons.",
            f"The most favourable: {_contrast(statistics, largest)}.",
        ]
    if all((scores["auroc_ci"] or [0])[0] <= 0.5 for scores in models.values()):
        sentences.append("No model is shown to do better than chance.")
    return " ".join(sentences)


def is_significant(test: Mapping[str, Any]) -> bool:
    return test["delong_p_adjusted"] is not None and test["delong_p_adjusted"] < SIGNIFICANCE


def estimate(scores: Mapping[str, Any], name: str, sign: str = "") -> str:
    """A figure with its interval, as in ``0.782 (0.592 to 0.924)``."""
    value, interval = scores[name], scores[f"{name}_ci"]
    if value is None or interval is None:
        return figure(value)
    if interval[0] == interval[1]:  # Such as a perfect score, however few its cases.
        return f"{value:{sign}.3f} (no interval)"
    return f"{value:{sign}.3f} ({interval[0]:{sign}.3f} to {interval[1]:{sign}.3f})"


def figure(value: float | None) -> str:
    return _NONE if value is None else f"{value:.3f}"


def p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else figure(value)


def score_table(models: Mapping[str, Any]) -> TextTable:
    """Each model's AUROC and rates."""
    rows = [[name, *(estimate(models[name], key) for key in ("auroc", *RATES))] for name in models]
    return TextTable(["Model", "AUROC", *map(str.capitalize, RATES)], rows)


def comparison_table(tests: Mapping[str, Any]) -> TextTable:
    """Each model's gain on its baseline, and the tests of it."""
    headings = ["Model", "Against", "AUROC gain", "DeLong p", "Adjusted p"]
    rows = [
        [
            name,
            test["baseline"],
            estimate(test, "auroc_difference", "+"),
            *map(p_value, (test["delong_p"], test["delong_p_adjusted"])),
            *(p_value(test["permutation_p"][rate]) for rate in RATES),
        ]
        for name, test in tests.items()
    ]
    return TextTable([*headings, *(f"{rate.capitalize()} p" for rate in RATES)], rows)


def _contrast(statistics: Mapping[str, Any], name: str) -> str:
    test = statistics["comparisons"][name]
    own, other = (figure(statistics["models"][key]["auroc"]) for key in (name, test["baseline"]))
    p, kind = (
        p_value(test["delong_p_adjusted"]),
        "adjusted p" if len(statistics["comparisons"]) > 1 else "p",
    )
    evidence = f"{kind} {p}" if p.startswith("<") else f"{kind} = {p}"
    if test["delong_p_adjusted"] is None:
        evidence = "too few patients to test"
    if is_significant(test):
        verdict = "better" if test["auroc_difference"] > 0 else "worse"
        return (
            f"{name} is significantly {verdict} than {test['baseline']}, "
            f"with an AUROC of {own} against {other} ({evidence})"
        )
    return f"{name} has an AUROC of {own} against {other} for {test['baseline']} ({evidence})"
