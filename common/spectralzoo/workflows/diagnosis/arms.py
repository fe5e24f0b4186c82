"""The models that a study's flags ask for, and what each is tested against."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spectralzoo.io.errors import InputError
from spectralzoo.io.flags import listed
from spectralzoo.workflows.classification.study import Arm

_PLAIN = {"without": None, "weights": None, "encoder": None, "encoder_mode": "probe"}


def study_arms(
    network: object,
    images: object,
    basis: object,
    without: object = None,
    weights: Path | None = None,
    encoder: Path | None = None,
    encoder_mode: object = "probe",
) -> list[Arm]:
    """For each network, ``sect`` and each other kind of image in each basis against it.

    The first of those others is the reference: it is trained again less each material of
    `without`, and from `weights`. A pretrained `encoder` on the plain scan is tested against the
    first network's reference.
    """
    networks, bases = listed(network), listed(basis)
    kinds = [kind for kind in listed(images) if kind != "sect"] or ["mdi"]
    if not (networks and bases):
        raise InputError("A study needs a --network and a --basis; leave the flags out for ours.")
    arms = [
        arm
        for name in networks
        for arm in _arms_of(name, f"{name}_" * (len(networks) > 1), kinds, bases, without, weights)
    ]
    for mode in listed(encoder_mode) if encoder else ():
        entries = {**arms[0].entries, "encoder": encoder, "encoder_mode": mode}
        arms.append(Arm(f"encoder_{mode}", entries, arms[1].name))
    return arms


def _arms_of(
    network: str,
    prefix: str,
    kinds: list[str],
    bases: list[str],
    without: object,
    weights: Path | None,
) -> Iterator[Arm]:
    def entries(images: str, basis: str) -> dict[str, Any]:
        return {**_PLAIN, "network": network, "images": images, "basis": Path(basis)}

    plain = Arm(f"{prefix}sect", entries("sect", bases[0]))
    others = [
        Arm(
            prefix + kind + f"_{Path(basis).stem}" * (len(bases) > 1),
            entries(kind, basis),
            plain.name,
        )
        for kind in kinds
        for basis in bases
    ]
    if len({arm.name for arm in others}) < len(others):
        raise InputError("Two files of --basis have one name; rename one of them.")
    yield from (plain, *others)
    first = others[0]
    for material in listed(without):
        yield Arm(
            f"{first.name}_without_{material}", {**first.entries, "without": material}, first.name
        )
    if weights is not None:
        yield Arm(f"{first.name}_finetuned", {**first.entries, "weights": weights}, plain.name)
