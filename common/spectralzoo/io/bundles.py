"""Where the bundles lie."""

from pathlib import Path

from spectralzoo.io.errors import InputError


def installed_bundles() -> dict[str, Path]:
    """Each shipped bundle's folder, by name."""
    package = Path(__file__).resolve().parents[1]
    # A wheel carries the bundles inside the package; a checkout keeps them at its top.
    root = package / "bundles" if (package / "bundles").is_dir() else package.parents[1] / "bundles"
    folders = sorted(path.parents[1] for path in root.glob("*/configs/metadata.json"))
    return {folder.name: folder for folder in folders}


def find_bundle(bundle: str | Path) -> Path:
    """The folder of a shipped bundle's name, or of a path such as ``./name``."""
    shipped = installed_bundles()
    if isinstance(bundle, str) and bundle in shipped:
        return shipped[bundle]
    folder = Path(bundle).expanduser().resolve()
    if not (folder / "configs" / "metadata.json").is_file():
        raise InputError(
            f"{bundle} is no bundle; choose from {', '.join(shipped)}, "
            "or give the folder that holds a bundle's configs/."
        )
    return folder
