"""The bundles that classify a case."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel
import numpy as np

from spectralzoo.api.config import Config, input_errors
from spectralzoo.api.images import Image, Spacing, on_grid
from spectralzoo.io.case_table import class_name
from spectralzoo.io.errors import InputError
from spectralzoo.io.lesions import POSITION
from spectralzoo.io.tables import Row, Table
from spectralzoo.workflows.classification.commands import trained_model
from spectralzoo.workflows.classification.examples import one_example


@dataclass(frozen=True)
class Prediction:
    """Each class's probability, the class called at the model's threshold, and what to know."""

    probabilities: dict[str, float]
    label: str
    notes: list[str]


class Classifier:
    """Classifies one case at a call. Use one model in one thread at a time.

    Attributes:
        outputs: The classes' names.
        metadata: The bundle's ``metadata.json``.
    """

    def __init__(self, config: Config) -> None:
        self.metadata = config.parser["_meta_"]
        self._takes = ["image", "mask", *config.parser["cases"].get("inputs", ())]
        with input_errors():
            part = config.part("recipe").build()
            self._model = trained_model(part("evaluator"), part("threshold"))
            self._reader = part("reader")
        self.outputs = list(map(class_name, part("classes")))

    def __call__(
        self,
        image: Image | None = None,
        *,
        spacing_mm: Spacing = None,
        mask: Image | None = None,
        position_mm: Sequence[float] | None = None,
        rawdata: str | Path | None = None,
        kvp: float | None = None,
    ) -> Prediction:
        """The prediction for the case that one row of the command's table would describe.

        Args:
            image, spacing_mm: As for `ScanModel`.
            mask: The lesion, in any form that `image` can have.
            position_mm: Or its x, y and z in DICOM patient coordinates. An array's first voxel
                lies at 0, and x, y and z run along its columns, rows and slices.
            rawdata: A file or folder of projections, for a bundle that reads them.
            kvp: The tube voltage, where material maps are made and the file states none.
        """
        if position_mm is not None and np.shape(position_mm) != (3,):
            raise InputError(f"position_mm takes x, y and z, not {position_mm}.")
        if rawdata is not None and "rawdata" not in self._takes:
            raise InputError(f"{self.metadata['name']} reads no raw data; give it an image.")
        numbers = {"kvp": kvp}
        if position_mm is not None:
            numbers |= zip(POSITION, position_mm, strict=True)
        cells = {"image": "", **{k: str(float(v)) for k, v in numbers.items() if v is not None}}
        # The readers stream files, so that a cohort of whole scans fits in memory.
        with TemporaryDirectory() as folder, input_errors():
            for name, value in {"image": image, "mask": mask, "rawdata": rawdata}.items():
                if value is not None:
                    cells[name] = str(_as_file(value, name, spacing_mm, Path(folder)))
            example = one_example(self._read(cells, Path(folder)))
            found = self._model.predict(example)
        probabilities = dict(zip(self.outputs, found.probabilities[0].tolist(), strict=True))
        return Prediction(probabilities, self.outputs[found.calls[0]], [*example.notes[0]])

    def _read(self, cells: dict[str, str], folder: Path) -> dict[str, Any]:
        """The example of a row, with any refusal in terms of the call and not of a table."""
        row = Row(Table(Path("call"), (*cells,), (*cells,)), 1, cells.items())
        try:
            return self._reader(row)
        except InputError as error:
            line = str(error).removeprefix("call, row 1: ").replace(f"{folder}{os.sep}", "")
            raise InputError(line.replace(", ".join(POSITION), "position_mm")) from None


def _as_file(image: Image, name: str, spacing_mm: Spacing, folder: Path) -> Path:
    if isinstance(image, str | Path):
        return Path(image).expanduser().absolute()
    voxels, grid = on_grid(image, name, spacing_mm)
    path = folder / f"{name}.nii"
    nibabel.Nifti2Image(voxels.T.astype(np.float32), grid.nifti_affine).to_filename(path)
    return path
