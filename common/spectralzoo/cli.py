"""The ``spectralzoo`` command: list the bundles, or copy one out of the package."""

import argparse
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from spectralzoo.io.errors import InputError


def installed_bundles() -> dict[str, Path]:
    """Each bundle's folder, by name."""
    package = Path(__file__).resolve().parent
    # A wheel carries the bundles inside the package; a checkout keeps them at its top.
    root = package / "bundles" if (package / "bundles").is_dir() else package.parents[1] / "bundles"
    return {path.parents[1].name: path.parents[1] for path in root.glob("*/configs/metadata.json")}


def export_bundle(bundle: Path, folder: Path, *, as_zip: bool = False) -> Path:
    """Copy a bundle into a folder, or archive it there as ``monai.bundle download`` expects."""
    target = folder / (f"{bundle.name}.zip" if as_zip else bundle.name)
    if target.exists():
        raise InputError(f"{target} already exists; move it or choose another folder.")
    if as_zip:
        shutil.make_archive(str(folder / bundle.name), "zip", bundle.parent, bundle.name)
    else:
        shutil.copytree(bundle, target)
    return target


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command; bad input ends it with one line and exit status 2."""
    bundles = dict(sorted(installed_bundles().items()))
    parser = argparse.ArgumentParser(prog="spectralzoo", description="Spectral CT bundles.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show each bundle's name, version and task")
    export = commands.add_parser("export", help="write a bundle to DIR/BUNDLE")
    export.add_argument("bundle", metavar="BUNDLE")
    export.add_argument("folder", metavar="DIR", type=Path)
    export.add_argument("--zip", action="store_true", help="write DIR/BUNDLE.zip instead")
    options = parser.parse_args(arguments)

    if options.command == "list":
        for name, bundle in bundles.items():
            metadata = json.loads((bundle / "configs/metadata.json").read_bytes())
            print(f"{name:<32}{metadata['version']:<8}{metadata['task']}")
        return
    if options.bundle not in bundles:
        parser.exit(2, f"error: No bundle {options.bundle}; choose from {', '.join(bundles)}.\n")
    try:
        print(export_bundle(bundles[options.bundle], options.folder, as_zip=options.zip))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
