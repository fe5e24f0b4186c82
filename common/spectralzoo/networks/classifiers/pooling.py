"""What every classifier shares: a map of features, and a linear head on its mean."""

from torch import Tensor, nn


class PooledClassifier(nn.Module):
    """Logits from the mean of a backbone's features (cases, width, slices, rows, columns)."""

    def __init__(self, backbone: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.feature_map = nn.Identity()  # The one place at which all networks are explained.
        self.head = nn.Linear(width, classes)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.feature_map(self.backbone(image)).mean(dim=(2, 3, 4)))
