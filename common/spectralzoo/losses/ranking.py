"""The CT models' losses, on logits (cases, classes) and labels (cases,)."""

from torch import Tensor
from torch.nn import functional


def auc_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The square surrogate of 1 - AUROC, which no imbalance of the classes can tilt."""
    gaps = _gaps(logits, labels)
    return ((1 - gaps) ** 2).sum() / max(len(gaps), 1)


def focal_loss(logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    """Cross-entropy that counts easy cases less (Lin et al., ICCV 2017)."""
    entropy = functional.cross_entropy(logits, labels, reduction="none")
    return ((1 - (-entropy).exp()) ** gamma * entropy).mean()


def margin_ranking_loss(logits: Tensor, labels: Tensor, margin: float = 0.5) -> Tensor:
    """Cross-entropy, and a hinge on each pair of unlike cases that lies within `margin`."""
    gaps = _gaps(logits, labels)
    hinge = (margin - gaps).relu().sum() / max(len(gaps), 1)
    return functional.cross_entropy(logits, labels) + hinge


def _gaps(logits: Tensor, labels: Tensor) -> Tensor:
    """For each pair of unlike cases, how much likelier the first's class is for the first."""
    by_label = logits.softmax(dim=1)[:, labels]
    return (by_label.diagonal() - by_label)[labels[:, None] != labels]
