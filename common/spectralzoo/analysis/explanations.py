"""What a classifier looks at (Grad-CAM), and how its features group the classes (t-SNE)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectralzoo.analysis.roc import Floats, Indices


def grad_cam(
    forward: Callable[[], Tensor], layer: nn.Module, targets: Tensor, shape: Sequence[int]
) -> Tensor:
    """Where the evidence for a class lies (Selvaraju et al., ICCV 2017): 1 is hottest, 0 is none.

    Args:
        forward: Runs the network, and returns its logits (cases, classes).
        layer: The module whose output, (cases, channels, ...), is explained.
        targets: The class to explain for each case.
        shape: The 2D or 3D size to which each map is stretched.
    """
    with torch.enable_grad(), _output_of(layer) as outputs:
        logits = forward()
        # Only differences between logits decide, so what all the classes share is no evidence.
        evidence = (logits - logits.mean(dim=1, keepdim=True)).gather(1, targets[:, None])
        (gradients,) = torch.autograd.grad(evidence.sum(), outputs[-1])
    axes = tuple(range(2, gradients.ndim))
    weights = gradients.float().mean(dim=axes, keepdim=True)
    heat = (weights * outputs[-1].detach().float()).sum(dim=1, keepdim=True).relu()
    heat = functional.interpolate(heat, tuple(shape), mode=("bilinear", "trilinear")[len(axes) - 2])
    return (heat / heat.amax(dim=axes, keepdim=True).clamp_min(1e-30))[:, 0]


def pooled_features(forward: Callable[[], Tensor], layer: nn.Module) -> Tensor:
    """The mean over space of a layer's output, shape (cases, channels)."""
    with torch.no_grad(), _output_of(layer) as outputs:
        forward()
    return outputs[-1].detach().float().flatten(2).mean(dim=2)


@contextmanager
def _output_of(layer: nn.Module) -> Iterator[list[Tensor]]:
    outputs: list[Tensor] = []

    def record(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        # A frozen encoder's output has no gradient of its own.
        outputs.append(output.detach().requires_grad_())
        return outputs[-1].clone()

    with layer.register_forward_hook(record):
        yield outputs


def embed(features: Floats, seed: int = 0) -> Floats:
    """The t-SNE of features (cases, channels) in a plane, centred, with a mean square of 1."""
    from sklearn.manifold import TSNE

    features = features - features.mean(axis=0)
    features /= np.abs(features).max()  # Features that barely vary would crash scikit-learn.
    perplexity = min(30.0, (len(features) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(features)
    points = points.astype(float) - points.mean(axis=0)
    return points / np.sqrt((points**2).sum(axis=1).mean())


def cluster_scores(points: Floats, labels: Indices) -> dict[str, float]:
    """How well the classes lie apart. Lower is better for compactness and Davies-Bouldin.

    Separation is the mean distance between the classes' centres, and compactness the mean over
    the classes of the distance from a case to its own centre.
    """
    from scipy.spatial.distance import pdist
    from sklearn import metrics

    groups = [points[labels == label] for label in np.unique(labels)]
    spreads = [np.linalg.norm(group - group.mean(axis=0), axis=1).mean() for group in groups]
    return {
        "separation": float(pdist([group.mean(axis=0) for group in groups]).mean()),
        "silhouette": float(metrics.silhouette_score(points, labels)),
        "calinski_harabasz": float(metrics.calinski_harabasz_score(points, labels)),
        "compactness": float(np.mean(spreads)),
        "davies_bouldin": float(metrics.davies_bouldin_score(points, labels)),
    }
