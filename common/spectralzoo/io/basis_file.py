"""A user's basis as a YAML file, and the ``--basis`` flag that names one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from spectralzoo.io.errors import InputError
from spectralzoo.physics.bases import Basis, built_in_bases, load_basis
from spectralzoo.physics.energies import Energy

FORMAT_VERSION = 1

# Each material names an output file.
_FILE_NAME = re.compile(r"\w[\w-]{0,39}")


def open_basis(name: str | Path) -> Basis:
    """One of the package's bases by its name, or else the one in this file."""
    if str(name).lower() in built_in_bases():
        return load_basis(str(name).lower())
    if not Path(name).is_file():
        raise InputError(
            f"--basis {name} is neither a file nor one of {', '.join(built_in_bases())}."
        )
    return read_basis(Path(name))


def read_basis(path: Path) -> Basis:
    """Read a file. Materials that make up one of the package's bases come in that one's order."""
    try:
        document = yaml.safe_load(path.read_bytes())
        if document.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ValueError("a later spectralzoo wrote it")
        materials = {material_name(name): entry for name, entry in document["materials"].items()}
        basis = Basis.from_document({"name": path.stem, **document, "materials": materials})
        _check(basis)
    except (AttributeError, LookupError, TypeError, ValueError, yaml.YAMLError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: is no basis ({cause}); under materials, give each its values, "
            "or a formula and density_g_ml."
        ) from error
    orders = (load_basis(name).materials for name in built_in_bases())
    order = next((o for o in orders if set(o) == set(basis.materials)), basis.materials)
    return replace(basis, materials=order, source=path)


def write_basis(
    path: Path,
    values: Mapping[str, Sequence[float]],
    energies: Sequence[Energy] = (),
    iodine_mg_ml: Mapping[str, float] | None = None,
) -> None:
    """Write measured `values`, one for each image, as a file that `read_basis` takes."""
    materials: dict[str, Any] = {
        name: {"values": [float(f"{value:.6g}") for value in row]} for name, row in values.items()
    }
    for name, mg_ml in (iodine_mg_ml or {}).items():
        materials[name]["dissolved_mg_ml"] = {"I": mg_ml}
    document = {
        "format_version": FORMAT_VERSION,
        "name": "calibrated",
        **({"energies": list(map(str, energies))} if energies else {}),
        "materials": materials,
    }
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def material_name(text: object) -> str:
    """A name as it was typed, in the form that names a map's file."""
    name = "_".join(str(text).casefold().split())
    if not _FILE_NAME.fullmatch(name):
        raise ValueError(f"'{text}' cannot name a map; use up to 40 letters, digits, - and _")
    return name


def _check(basis: Basis) -> None:
    if len(basis.materials) < 2:
        raise ValueError("it has fewer than two materials")
    if basis.beam_hardened and basis.materials != load_basis("breast").materials:
        raise ValueError("only the breast phantom's materials can be beam_hardened")
    counts = {len(values) for values in basis.measured.values()}
    if len(counts | ({len(basis.energies)} - {0})) > 1 or 0 in counts:
        raise ValueError("its materials and energies do not all have the same number of values")
    if not np.isfinite(list(basis.measured.values())).all():
        raise ValueError("a value is not a finite number")
    for material in basis.composition.values():
        material.mu_per_cm(60)  # The tables refuse what is no element.
