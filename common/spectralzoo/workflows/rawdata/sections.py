"""The paper's own sections of a report: cases corrected and spoiled, and the attention score."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from spectralzoo.analysis.roc import Indices
from spectralzoo.networks.classifiers.pooling import PooledClassifier
from spectralzoo.reports import charts, findings
from spectralzoo.reports.sections import Picture, Section, TextTable
from spectralzoo.workflows.classification.examples import Examples
from spectralzoo.workflows.classification.explaining import Embedding
from spectralzoo.workflows.classification.model import Model
from spectralzoo.workflows.classification.results import Results

_SHOWN_CASES, _SHOWN_MODELS = 6, 3
_CASES_AT_ONCE = 32


def corrections(results: Results) -> Section | None:
    """What each fusion does to its CT model's calls, and how far the backbones agree on it."""
    if not results.baselines:
        return None
    labels = results.truth.labels
    right = {name: model.calls == labels for name, model in results.models.items()}
    changes: dict[str, Any] = {}
    for name, base in results.baselines.items():
        changes[name] = {
            "baseline_wrong": int(np.sum(~right[base])),
            "corrected": int(np.sum(right[name] & ~right[base])),
            "baseline_right": int(np.sum(right[base])),
            "spoiled": int(np.sum(~right[name] & right[base])),
        }
    agreement: dict[str, Any] = {}
    for base in dict.fromkeys(results.baselines.values()):
        fusions = [name for name, own in results.baselines.items() if own == base]
        changed_by = np.sum([right[name] != right[base] for name in fusions], axis=0)
        agreement[base] = {
            f"{kind}_by_{word}": int(np.sum(changed_by[cases] >= least))
            for kind, cases in (("corrected", ~right[base]), ("spoiled", right[base]))
            for word, least in (("any", 1), ("several", 2))
        }
    by_fusion = [
        [name, _share(own, "corrected", "baseline_wrong"), _share(own, "spoiled", "baseline_right")]
        for name, own in changes.items()
    ]
    by_base = [
        [base, *(_share(own, f"{k}_by_several", f"{k}_by_any") for k in ("corrected", "spoiled"))]
        for base, own in agreement.items()
    ]
    text = (
        "A fusion corrects a case that its CT model calls wrongly, or spoils one that it calls "
        "rightly. Each model has its own threshold, so some changes only trade sensitivity for "
        "specificity."
    )
    tables = [TextTable(["Fusion", "Errors corrected", "Right calls spoiled"], by_fusion)]
    if len(by_fusion) > len(by_base):
        text += " Of the cases that any backbone changes, the shared ones are changed by several."
        tables.append(
            TextTable(["CT model", "Corrections shared", "Spoiled cases shared"], by_base)
        )
    statistics = {"corrections": changes, "agreement": agreement}
    return Section("Corrected and spoiled cases", [text], tables, statistics=statistics)


class AttentionScore:
    """Grad-CAM on the raw data, inside the lesion's shadow and outside it."""

    def __call__(self, results: Results) -> Section | None:
        rows, scores = results.tests[0], {}
        heat: dict[str, list[NDArray[Any]]] = {}
        for name, model, examples in _on_raw_data(results):
            means, heat[name] = [], []
            for cam, shadow in _grad_cams(model, examples, rows):
                means.append([cam[shadow].mean().item(), cam[~shadow].mean().item()])
                heat[name] += [_middle_row(cam)] * (len(heat[name]) < _SHOWN_CASES)
            scores[name] = _scores(np.array(means))
        if not scores:
            return None
        text = (
            f"The mean of Grad-CAM for each case's own label, from 0 to 1, over {len(rows)} test "
            "cases. A ratio above 1 says that the evidence lies in the lesion's shadow more than "
            "beside it. The pictures show the middle row: views run down, and channels across."
        )
        table = [[name, *map(findings.figure, own.values())] for name, own in scores.items()]
        shown = dict(list(heat.items())[-_SHOWN_MODELS:])
        return Section(
            "Attention in the raw data",
            [text],
            [TextTable(["Model", "Inside", "Outside", "Ratio"], table)],
            [self._picture(results, model, examples.subset(rows[:_SHOWN_CASES]), shown)],
            {"attention": scores},
        )

    def _picture(
        self,
        results: Results,
        model: Model,
        examples: Examples,
        heat: dict[str, list[NDArray[Any]]],
    ) -> Picture:
        cases, rows = results.cases, results.tests[0][: len(examples)]
        windows = [examples[index] for index in range(len(examples))]
        raw = model.prepared(examples)["raw"]
        shadows = [_middle_row(one["shadow"][0]) for one in windows]
        captions: dict[str, Sequence[str]] = {"shadow": [""] * len(rows)}
        for name in heat:
            stated = results.predictions[name].probabilities[rows, cases.labels[rows]]
            captions[name] = [f"p(label) = {p:.2f}" for p in stated]
        return charts.attention_chart(
            [_middle_row(window[0]) for window in raw],
            [
                f"Row {cases.rows[r].line}, label {cases.classes[cases.labels[r]][:10]}"
                for r in rows
            ],
            {name: np.array(maps) for name, maps in {"shadow": shadows, **heat}.items()},
            captions,
            None,
        )


class RawEmbedding:
    """The t-SNE of the features that each network draws from the raw data."""

    def __call__(self, results: Results) -> Section | None:
        return Embedding(models=[name for name, _, _ in _on_raw_data(results)])(results)


def _on_raw_data(results: Results) -> Iterator[tuple[str, Model, Examples]]:
    """The first fold's models, less those that read only the CT."""
    for name in results.predictions if results.trained else ():
        assert results.trained is not None
        model, examples = results.trained(name, 0)
        if isinstance(model.network, PooledClassifier):
            yield name, model, examples


def _grad_cams(model: Model, examples: Examples, rows: Indices) -> Iterator[tuple[Tensor, Tensor]]:
    """Each row's map and shadow. A few at a time, since the paper's reduction is large."""
    for first in range(0, len(rows), _CASES_AT_ONCE):
        some = examples.subset(rows[first : first + _CASES_AT_ONCE])
        shadows = [some[index]["shadow"][0] for index in range(len(some))]
        yield from zip(model.grad_cam(some, "feature_map", shadows[0].shape), shadows, strict=True)


def _scores(means: NDArray[np.float64]) -> dict[str, float | None]:
    """From each case's means inside and outside. A shadow that fills its window has no outside."""
    means = means[np.isfinite(means).all(axis=1)]
    if not means[:, 1].any():
        return dict.fromkeys(("inside", "outside", "ratio"))
    inside, outside = means.mean(axis=0).tolist()
    return {"inside": inside, "outside": outside, "ratio": inside / outside}


def _middle_row(window: Tensor) -> NDArray[np.float32]:
    return window[len(window) // 2].float().numpy().copy()


def _share(counts: dict[str, int], part: str, whole: str) -> str:
    percent = f" ({counts[part] / counts[whole]:.0%})" if counts[whole] else ""
    return f"{counts[part]} of {counts[whole]}{percent}"
