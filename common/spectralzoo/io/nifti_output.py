"""One map as a compressed NIfTI file, written as its planes arrive."""

from pathlib import Path

import nibabel
import numpy as np
from isal import isal_zlib

from spectralzoo.io.geometry import Grid, Voxels
from spectralzoo.io.map_spec import MapSpec
from spectralzoo.io.volume_headers import PRODUCER

_GZIP_WRAPPER = 16 + isal_zlib.MAX_WBITS  # With no name and no time, so the bytes repeat.


class NiftiSink:
    """Writes `spec`'s map to `path` as scaled 16-bit integers."""

    def __init__(self, path: Path, grid: Grid, spec: MapSpec) -> None:
        self._spec = spec
        self._deflater = isal_zlib.compressobj(level=1, wbits=_GZIP_WRAPPER)
        start = self._deflater.compress(_header(grid, spec))
        self._file = path.open("wb")
        self._file.write(start)

    def write(self, planes: Voxels) -> None:
        for plane in planes:
            self._file.write(self._deflater.compress(self._spec.quantise(plane).tobytes()))

    def finish(self) -> None:
        self._file.write(self._deflater.flush())
        self._file.close()

    def close(self) -> None:
        self._file.close()


def _header(grid: Grid, spec: MapSpec) -> bytes:
    header = nibabel.Nifti1Header(endianness="<")
    header.set_data_shape(grid.shape[::-1])
    header.set_data_dtype(np.int16)
    header.set_slope_inter(spec.step, 0)
    header.set_xyzt_units("mm")
    affine = grid.nifti_affine
    # Each viewer guesses an orientation of its own, and must guess the same for scan and map.
    code = "scanner" if grid.is_oriented else "unknown"
    header.set_sform(affine, code=code)
    # The qform cannot hold the shear of a tilted gantry, and gets the nearest rotation.
    header.set_qform(affine, code=code, strip_shears=True)
    origin = f"{PRODUCER} estimate" if spec.estimated else PRODUCER
    header["descrip"] = f"{origin}: {spec.description}".encode("ascii", "replace")[:79]
    header["intent_name"] = spec.unit.encode()
    header.set_data_offset(header.single_vox_offset)
    return bytes(header.binaryblock).ljust(header.single_vox_offset, b"\0")
