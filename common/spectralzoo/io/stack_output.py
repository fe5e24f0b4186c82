"""Maps as float32 TIFF stacks that ImageJ and Fiji open with their voxel size."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from spectralzoo.io.geometry import Shape, Voxels
from spectralzoo.io.stacks import VoxelSize

# A classic TIFF's offsets end at 4 GiB. ImageJ's own way beyond is to list the first page only.
_MOST_LISTED_BYTES = 2**32 - 2**25


@contextmanager
def stack_writer(
    paths: Sequence[Path], shape: Shape, voxel_size: VoxelSize | None
) -> Iterator[Callable[[Voxels], None]]:
    """Yield a function that appends one slice of every map, (maps, rows, columns)."""
    metadata: dict[str, Any] = {"axes": "ZYX", "min": 0.0, "max": 1.0}
    resolution = None
    if voxel_size is not None:
        slice_step, row_step, column_step = voxel_size.steps
        metadata |= {"spacing": slice_step, "unit": voxel_size.unit}
        resolution = (1 / column_step, 1 / row_step)
    with ExitStack() as opened:
        files = []
        for path in paths:
            start, _ = tifffile.imwrite(  # type: ignore[misc]
                path,
                shape=shape,
                dtype="<f4",
                imagej=True,
                resolution=resolution,
                metadata=metadata,
                truncate=4 * math.prod(shape) > _MOST_LISTED_BYTES,
                returnoffset=True,
            )
            files.append(opened.enter_context(path.open("r+b")))
            files[-1].seek(start)

        def append(maps: Voxels) -> None:
            for file, plane in zip(files, maps, strict=True):
                file.write(np.ascontiguousarray(plane, dtype="<f4").data)

        yield append
