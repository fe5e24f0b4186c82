"""Sections of a report that look inside the networks, as the first fold trained them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectralzoo.analysis.explanations import cluster_scores, embed
from spectralzoo.analysis.roc import Indices
from spectralzoo.io.errors import InputError
from spectralzoo.reports import charts
from spectralzoo.reports.sections import Section, TextTable
from spectralzoo.workflows.classification.results import Results

_SHOWN_CASES = 6
_FEWEST_EMBEDDED, _MOST_EMBEDDED = 8, 2000


@dataclass(frozen=True)
class Attention:
    """Grad-CAM over a few test cases.

    Attributes:
        layer: The name of the module to explain, in each network.
        image: The example's tensor, (channels, ...), that lies under that module's output.
        window: The values of its first channel that are black and white.
        models: The models to show, which must share that image; by default, all.
    """

    layer: str = "feature_map"
    image: str = "image"
    window: Sequence[float] | None = None
    models: Sequence[str] | None = None
    title: str = "Where the networks look"

    def __post_init__(self) -> None:
        ends = np.asarray((0, 1) if self.window is None else self.window)
        if ends.shape != (2,) or ends.dtype.kind not in "if" or ends[0] >= ends[1]:
            raise InputError(f"--window takes two ends, such as -160,240; not {self.window}.")

    def __call__(self, results: Results) -> Section | None:
        names = _names(results, self.models)
        if results.trained is None or not names:
            return None
        cases = results.cases
        rows = _first_of_each_class(results.tests[0], cases.labels)
        is_binary = len(cases.classes) == 2
        targets = 1 if is_binary else cases.labels[rows]
        heat, captions = {}, {}
        for name in names:
            model, examples = results.trained(name, 0)
            shown = examples.subset(rows)
            volumes = [shown[n][self.image][0].float().numpy() for n in range(len(rows))]
            maps = model.grad_cam(shown, self.layer, volumes[0].shape, 1 if is_binary else None)
            stated = results.predictions[name].probabilities[rows, targets]
            # Or a clear negative's faintest speck would glow like a lesion.
            stack = maps.numpy().reshape(len(rows), -1, *maps.shape[-2:])
            heat[name] = stack * stated[:, None, None, None]
            captions[name] = [f"probability {p:.2f}" for p in stated]
        # The slice that the models together find hottest; of equals, the middle one.
        warmth = sum(maps.max(axis=(2, 3)) for maps in heat.values())
        cuts = [int(np.median(np.flatnonzero(own == own.max()))) for own in np.asarray(warmth)]
        picture = charts.attention_chart(
            [v.reshape(-1, *v.shape[-2:])[cut] for v, cut in zip(volumes, cuts, strict=True)],
            [
                f"Row {cases.rows[row].line}, label {cases.classes[cases.labels[row]][:10]}"
                for row in rows
            ],
            {name: maps[range(len(rows)), cuts] for name, maps in heat.items()},
            captions,
            self.window,
        )
        subject = f"the label {cases.classes[1]}" if is_binary else "each case's own label"
        text = (
            f"Grad-CAM for the first test cases of each class. Red is strong evidence for "
            f"{subject}. A map's peak is scaled to the probability of that label; a blank one "
            "found no such evidence."
        )
        return Section(self.title, [text], pictures=[picture])


@dataclass(frozen=True)
class Embedding:
    """The t-SNE of the test cases' features, with five scores of how the classes cluster.

    Attributes:
        layer: The name of the module whose output, averaged over space, is a case's features.
        models: The models to show; by default, all.
    """

    layer: str = "feature_map"
    models: Sequence[str] | None = None

    def __call__(self, results: Results) -> Section | None:
        if results.trained is None:
            return None
        rows = np.random.default_rng(0).permutation(results.tests[0])[:_MOST_EMBEDDED]
        labels = results.cases.labels[rows]
        if len(rows) < _FEWEST_EMBEDDED or not 1 < len(set(labels)) < len(rows):
            return None
        points = {}
        for name in _names(results, self.models):
            model, examples = results.trained(name, 0)
            features = model.features(examples.subset(rows), self.layer)
            if np.ptp(features, axis=0).max() > 0:
                points[name] = embed(features)
        if not points:
            return None
        scores = {name: cluster_scores(plane, labels) for name, plane in points.items()}
        headings = [
            "Separation",
            "Silhouette",
            "Calinski-Harabasz",
            "Compactness",
            "Davies-Bouldin",
        ]
        table = [
            [name, *(f"{value:.2f}" for value in own.values())] for name, own in scores.items()
        ]
        text = (
            f"t-SNE of the features of {len(rows)} test cases. Higher is better for the first "
            "three scores, and lower for the last two. They describe the picture, and are no test."
        )
        return Section(
            "How the classes separate",
            [text],
            [TextTable(["Model", *headings], table)],
            [charts.embedding_chart(points, labels, results.cases.classes)],
            {"clusters": scores},
        )


def _names(results: Results, wanted: Sequence[str] | None) -> list[str]:
    return [name for name in results.predictions if wanted is None or name in wanted]


def _first_of_each_class(rows: Indices, labels: Indices) -> Indices:
    classes = np.unique(labels[rows])
    each = max(1, _SHOWN_CASES // len(classes))
    return np.concatenate([rows[labels[rows] == label][:each] for label in classes])
