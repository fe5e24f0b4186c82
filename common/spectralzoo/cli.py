"""The ``spectralzoo`` command: list the bundles, or copy one out of the package."""

import argparse
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from spectralzoo.io.bundles import find_bundle, installed_bundles
from spectralzoo.io.errors import InputError


def export_bundle(bundle: Path, folder: Path, *, as_zip: bool = False) -> Path:
    """Copy a bundle into a folder, or archive it there as ``monai.bundle download`` expects."""
    target = folder / (f"{bundle.name}.zip" if as_zip else bundle.name)
    if target.exists():
        raise InputError(f"{target} already exists; move it or choose another folder.")
    if folder.resolve().is_relative_to(bundle):
        raise InputError(f"{folder} lies inside the bundle; choose another folder.")
    if as_zip:
        shutil.make_archive(str(folder / bundle.name), "zip", bundle.parent, bundle.name)
    else:
        shutil.copytree(bundle, target)
    return target


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command; bad input ends it with one line and exit status 2."""
    parser = argparse.ArgumentParser(prog="spectralzoo", description="Spectral CT bundles.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show each bundle's name, version and task")
    export = commands.add_parser("export", help="write a bundle to DIR/BUNDLE")
    export.add_argument("bundle", metavar="BUNDLE", help="a name from the list, or a folder")
    export.add_argument("folder", metavar="DIR", type=Path)
    export.add_argument("--zip", action="store_true", help="write DIR/BUNDLE.zip instead")
    options = parser.parse_args(arguments)

    if options.command == "list":
        for name, bundle in installed_bundles().items():
            metadata = json.loads((bundle / "configs/metadata.json").read_bytes())
            print(f"{name:<32}{metadata['version']:<8}{metadata['task']}")
        return
    try:
        print(export_bundle(find_bundle(options.bundle), options.folder, as_zip=options.zip))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
