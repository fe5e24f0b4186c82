"""The generator's objective."""

from collections.abc import Mapping

from torch import Tensor, nn

from spectralzoo.losses.context import context_loss
from spectralzoo.physics.tissue_model import blend

ERROR_UNIT_HU = 25.0


class GenerationLoss(nn.Module):
    """The paper's MSE plus its fusion loss, and :func:`context_loss` where an example has context.

    Both images are scored against the example's ``pair``, and their blend against its ``scan``.
    Our generator meets the second by construction; it binds a network that replaces ours.
    """

    def forward(self, output: Mapping[str, Tensor], example: Mapping[str, Tensor]) -> Tensor:
        pair = output["pair"]
        error = pair - example["pair"]
        if "clean_pair" in example:
            # One scan cannot tell how its noise divides between the energies, so leave that out.
            noise = example["scan"] - blend(example["clean_pair"], example["low_weight"])
            error = (pair - example["clean_pair"] - noise) * example["certainty"]
        fusion_error = blend(pair, example["low_weight"]) - example["scan"]
        loss = (error.square().mean() + fusion_error.square().mean()) / ERROR_UNIT_HU**2
        if "context" in example:
            loss = loss + context_loss(output["context"], example)
        return loss
