"""The nearest volume fractions to any numbers."""

from torch import Tensor


def project_to_simplex(values: Tensor) -> Tensor:
    """The nearest point that is not negative and sums to 1 along axis 1 (Michelot's method).

    Each round drops at least one material, and none needs a sort.
    """
    count = values.shape[1]
    shift = (values.sum(dim=1, keepdim=True) - 1) / count
    for _ in range(count - 1):
        kept = (values - shift).detach().sign().relu()
        shift = ((values * kept).sum(dim=1, keepdim=True) - 1) / kept.sum(dim=1, keepdim=True)
    return (values - shift).relu()
