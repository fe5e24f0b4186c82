"""The output folder: each case appears whole, and no file is lost that we did not write.

A case is written under a hidden name and renamed into place. Inside it a record says whose it is,
what it was made from, and which files are ours. Replacing a case takes two renames and a sweep;
after a kill between any two steps, the next claim of that case completes or undoes them.
"""

import itertools
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from spectralzoo.io.errors import InputError
from spectralzoo.io.files import file_sha256, replacing

RECORD = ".record.json"

logger = logging.getLogger(__name__)


class CaseFolder:
    """The folder of one input. Get it from `OutputStore.claim`, which holds its lock."""

    def __init__(self, path: Path, owner: str) -> None:
        # A case that was moved to another disk, and linked back, is replaced where it lies.
        self.path = path.resolve() if path.is_symlink() else path
        self._owner = owner
        self._partial = self.path.with_name(f".{self.path.name}.partial")
        self._retired = self.path.with_name(f".{self.path.name}.retired")

    def is_available(self) -> bool:
        """Whether the folder is this input's already, or nobody's."""
        if record := _read_record(self.path):
            return record["owner"] == self._owner
        return not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir()))

    def is_current(self, recipe: str) -> bool:
        """Whether every file of a result made by this recipe is still there."""
        record = _read_record(self.path)
        return record.get("recipe") == recipe and all(
            (self.path / name).is_file() and (self.path / name).stat().st_size == file["bytes"]
            for name, file in record["files"].items()
        )

    @contextmanager
    def replace(self, recipe: str) -> Iterator[Path]:
        """Yield an empty folder, whose files become the case if the block ends without an error."""
        self._partial.mkdir()
        try:
            yield self._partial
            files = {
                name: {"bytes": path.stat().st_size, "sha256": file_sha256(path)}
                for name, path in _files(self._partial).items()
            }
            record = {"owner": self._owner, "recipe": recipe, "files": files}
            (self._partial / RECORD).write_text(json.dumps(record), encoding="utf-8")
            if self.path.exists():
                self.path.rename(self._retired)
            self._partial.rename(self.path)
        finally:
            self.settle()

    def settle(self) -> None:
        """Bring a replacement that stopped at any step to an end, one way or the other."""
        if self._retired.exists():
            if self.path.exists():
                self._sweep_retired()
            else:
                self._retired.rename(self.path)
        if self._partial.exists():
            shutil.rmtree(self._partial)

    def _sweep_retired(self) -> None:
        """Delete the earlier result, and hand whatever else its folder holds to the new one."""
        ours = _read_record(self._retired).get("files", {})
        for name, path in _files(self._retired).items():
            if name in ours and path.is_file() and file_sha256(path) == ours[name]["sha256"]:
                path.unlink()
            else:
                self._keep(path, name)
        shutil.rmtree(self._retired)

    def _keep(self, path: Path, name: str) -> None:
        places = itertools.chain([name], (f"kept_{n}/{name}" for n in itertools.count(1)))
        target = next(self.path / p for p in places if not (self.path / p).exists())
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
        if target != self.path / name:
            logger.warning("%s is not as we wrote it, and is kept as %s", name, target)


class OutputStore:
    """An output folder, which several runs may share, in turn or at once."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file; give --output_dir a folder.")
        self.root = root

    @contextmanager
    def claim(self, name: str, identity: str) -> Iterator[CaseFolder]:
        """Lock the folder `name` for the input whose hash is `identity`.

        The name gets a suffix if it belongs to another input, or to the user.
        """
        for candidate in (name, f"{name}_{identity[:8]}"):
            with self._lock(candidate):
                folder = CaseFolder(self.root / candidate, identity)
                folder.settle()
                if folder.is_available():
                    yield folder
                    return
        raise InputError(f"{folder.path} holds other files; move it or change --output_dir.")

    def check_replaceable(self, *names: str, advice: str = "change --output_dir") -> None:
        """Refuse if a file of one of these names exists and is not as `publish` left it."""
        for name in names:
            path = self.root / name
            if path.exists() and file_sha256(path) not in self._published(name):
                raise InputError(
                    f"{path} was not written by spectralzoo, or was edited since; "
                    f"move it or {advice}."
                )

    @contextmanager
    def publish(self, name: str) -> Iterator[Path]:
        """Yield a path to write, which then replaces the file `name` in one step."""
        with self._lock(name), replacing(self.root / name) as partial:
            self.check_replaceable(name)
            yield partial
            # Appended first, so that whichever version a kill leaves behind is known as ours.
            with self._ledger(name).open("a", encoding="ascii") as ledger:
                ledger.write(f"\n{file_sha256(partial)}")

    def _lock(self, name: str) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / f".{name}.lock")

    def _ledger(self, name: str) -> Path:
        return self.root / f".{name}.sha256"

    def _published(self, name: str) -> list[str]:
        ledger = self._ledger(name)
        return ledger.read_text(encoding="ascii").split() if ledger.exists() else []


def _read_record(folder: Path) -> dict[str, Any]:
    """A folder's record; empty if it has none that can be read, so that nothing in it is ours."""
    try:
        return json.loads((folder / RECORD).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}


def _files(folder: Path) -> dict[str, Path]:
    """Every file and link below a folder but its record, by relative name."""
    return {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if (path.is_symlink() or not path.is_dir()) and path != folder / RECORD
    }
