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
        features = self.feature_map(self.backbone(image)).float().mean(dim=(2, 3, 4))
        # Not a matrix product, which bf16 would round into ties between cases.
        return (features[:, None] * self.head.weight).sum(dim=2) + self.head.bias
