"""A run's files: its report with the pictures, and a bundle as an MLflow model."""

import base64
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from spectralzoo import __version__
from spectralzoo.io.cases import folder_name
from spectralzoo.reports.pages import write_page
from spectralzoo.reports.sections import Section
from spectralzoo.workflows.tracking.privacy import without_private_settings
from spectralzoo.workflows.tracking.run import Run

PICTURES = "pictures"

_LOADER = "spectralzoo.mlflow_model"
_WHOLE_FILES = (
    "LICENSE",
    "docs/README.md",
    "configs/logging.conf",
    "models/**/*.pt",
    "scripts/**/*.py",
)


def log_report(
    run: Run, title: str, finding: str, notes: Sequence[str], sections: Sequence[Section]
) -> None:
    """Add ``report.html``, and each of its pictures as a file."""
    if run.files is None:
        return
    page = {"title": title, "finding": finding, "notes": notes, "sections": sections}
    write_page(run.files / "report.html", "report.html", **page)
    for picture in (picture for section in sections for picture in section.pictures):
        png = base64.b64decode(picture.address.partition(",")[2])
        log_picture(run, f"{folder_name([picture.description.lower()])}.png", png)


def log_picture(run: Run, name: str, png: bytes) -> None:
    if run.files is not None:
        (run.files / PICTURES).mkdir(exist_ok=True)
        (run.files / PICTURES / name).write_bytes(png)


def log_bundle(run: Run, bundle: Path, name: str = "model") -> None:
    """Add a trained bundle, as a model that ``mlflow.pyfunc`` loads from ``runs:/ID/<name>``."""
    if run.files is None:
        return
    from mlflow import pyfunc

    with TemporaryDirectory() as folder:
        copy = Path(folder, "bundle")
        _copy_public_parts(bundle, copy)
        # Unlike `artifacts`, `data_path` does not write the source's path into the model.
        pyfunc.save_model(
            run.files / name,
            loader_module=_LOADER,
            data_path=str(copy),
            pip_requirements=[f"spectralzoo=={__version__}"],
        )


def _copy_public_parts(bundle: Path, target: Path) -> None:
    """A user may have put a table among the configs, or a path or a comment into one."""

    def place(path: Path) -> Path:
        copy = target / path.relative_to(bundle)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    for pattern in (*_WHOLE_FILES, "configs/trained_with.*"):
        for path in bundle.glob(pattern):
            shutil.copyfile(path, place(path))
    for path in bundle.glob("configs/*.json"):
        config = json.loads(path.read_bytes())
        if path.name == "metadata.json":
            shutil.copyfile(path, place(path))
        elif "imports" in config:
            text = json.dumps(without_private_settings(config), indent=4)
            place(path).write_text(text + "\n", encoding="utf-8")
    for path in bundle.glob("configs/trained_with.y*ml"):
        document = yaml.safe_load(path.read_bytes())
        document.pop("name", None)
        place(path).write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
