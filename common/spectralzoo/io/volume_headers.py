"""Headers of NIfTI, NRRD and MHA files, reduced to what the three formats have in common.

Each is a header and then a run of voxels, perhaps deflated. Knowing where that run lies lets us
stream a volume that the usual readers would load whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import nibabel
import nrrd
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from spectralzoo.io.errors import InputError, reading
from spectralzoo.io.geometry import NO_THICKNESS, RAS_TO_LPS, Grid, Shape

#: Starts the description of each NIfTI file we write, and is our DICOM files' manufacturer.
PRODUCER = "spectralzoo"

AT_END = -1

_NO_ORIENTATION = "The file states no orientation; it is read as axial."
_NIFTI_UNIT_MM = {"meter": 1000.0, "micron": 0.001}
_NRRD_SPACE_TO_LPS = {
    **dict.fromkeys(["left-posterior-superior", "lps"], (1, 1, 1)),
    **dict.fromkeys(["right-anterior-superior", "ras"], (-1, -1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las"], (1, -1, 1)),
}
_NRRD_TYPE_BYTES = {
    **{"char": 1, "8": 1, "short": 2, "16": 2, "long": 8, "64": 8},
    **{"double": 8, "float": 4, "int": 4},
}
_MHA_TYPES = {
    **{"MET_CHAR": "i1", "MET_SHORT": "i2", "MET_INT": "i4", "MET_LONG": "i4"},
    **{"MET_UCHAR": "u1", "MET_USHORT": "u2", "MET_UINT": "u4", "MET_ULONG": "u4"},
    **{"MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8", "MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}
_MHA_SYNONYMS = {
    **dict.fromkeys(["Position", "Origin"], "Offset"),
    **dict.fromkeys(["Rotation", "Orientation"], "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


@dataclass(frozen=True, kw_only=True)
class VolumeHeader:
    """Where a volume's voxels lie, in the patient and in `data_path`.

    The voxel stream starts at byte `offset`. Once it is inflated, `skip` more bytes come before
    the first voxel, whose value in HU is `slope * stored + intercept`. A `skip` of `AT_END` says
    that the voxels are the file's last bytes.
    """

    grid: Grid
    dtype: np.dtype[Any]
    data_path: Path
    offset: int = 0
    compression: Literal["gzip", "zlib"] | None = None
    skip: int = 0
    slope: float = 1.0
    intercept: float = 0.0
    is_ours: bool = False
    notes: tuple[str, ...] = ()


def volume_suffix(path: Path) -> str | None:
    """The ending that marks `path` as a volume file, if it has one."""
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), None)


def read_volume_header(path: Path) -> VolumeHeader:
    """Read the header of a file for which `volume_suffix` gives an ending."""
    kind, read = _READERS[volume_suffix(path) or path.suffix]
    with reading(path, kind):
        return read(path)


def _read_nifti(path: Path) -> VolumeHeader:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        start = (igzip.IGzipFile(fileobj=file) if gzipped else file).read(540)
    is_version_2 = nibabel.Nifti2Header.may_contain_header(start)
    if not is_version_2 and not nibabel.Nifti1Header.may_contain_header(start):
        raise ValueError("it does not start with a NIfTI header")
    layout = nibabel.Nifti2Header if is_version_2 else nibabel.Nifti1Header
    header: Any = layout(start[: layout.sizeof_hdr], check=False)
    if header["pixdim"][0] == 0:  # The standard reads this handedness as 1.
        header["pixdim"][0] = 1

    affine = RAS_TO_LPS @ header.get_best_affine()
    affine[:3] *= _NIFTI_UNIT_MM.get(header.get_xyzt_units()[0], 1.0)
    slope, intercept = header.get_slope_inter()
    oriented = bool(header["sform_code"] or header["qform_code"])
    shape = _three_axes(header.get_data_shape(), path)
    return VolumeHeader(
        grid=Grid.from_fastest_first(shape, affine, is_oriented=oriented),
        dtype=header.get_data_dtype(),
        data_path=path,
        compression="gzip" if gzipped else None,
        skip=max(header.get_data_offset(), header.single_vox_offset),
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        is_ours=header["descrip"].item().startswith(PRODUCER.encode()),
        notes=() if oriented else (_NO_ORIENTATION,),
    )


def _read_nrrd(path: Path) -> VolumeHeader:
    with path.open("rb") as file:
        fields = nrrd.read_header(file)
        end_of_header = file.tell()
    detached = fields.get("data file", fields.get("datafile"))
    skip = fields.get("byte skip", fields.get("byteskip", 0))
    is_placed = skip >= 0 or (skip == AT_END and fields["encoding"] == "raw")
    if fields["encoding"] not in ("raw", "gzip", "gz") or not is_placed or fields.get("line skip"):
        raise _rare_form(path, f"encoding {fields['encoding']}, or skipped lines")
    oriented = "space directions" in fields
    if not oriented and "spacings" not in fields:
        raise InputError(f"{path}: the header has no space directions; save it with its geometry.")

    # An axis of components or time points has no direction.
    directions = fields["space directions"] if oriented else np.diag(fields["spacings"])
    spatial = ~np.isnan(directions).any(axis=1)
    sizes = [*fields["sizes"][spatial], *[1] * (3 - spatial.sum()), *fields["sizes"][~spatial]]
    origin = fields.get("space origin", np.zeros(directions.shape[1]))
    steps = directions[spatial]
    affine = _affine(steps, origin)
    affine[:3] *= np.c_[list(_NRRD_SPACE_TO_LPS.get(fields.get("space", "").lower(), (1, 1, 1)))]
    return VolumeHeader(
        grid=Grid.from_fastest_first(_three_axes(sizes, path), affine),
        dtype=_nrrd_dtype(fields["type"], fields.get("endian")),
        data_path=path.parent / detached if detached else path,
        offset=0 if detached else end_of_header,
        compression=None if fields["encoding"] == "raw" else "gzip",
        skip=skip,
        notes=(_NO_ORIENTATION,) * (not oriented) + (NO_THICKNESS,) * (len(steps) == 2),
    )


def _nrrd_dtype(name: str, endian: str | None) -> np.dtype[Any]:
    """NRRD has several spellings for each type, such as `ushort`, `unsigned short`, `uint16_t`."""
    size = next((size for word, size in _NRRD_TYPE_BYTES.items() if word in name), None)
    if size is None:
        raise ValueError(f"its type, {name}, is not a number")
    kind = "f" if name in ("float", "double") else "u" if name.startswith("u") else "i"
    return np.dtype(f"{'>' if endian == 'big' else '<'}{kind}{size}")


def _read_mha(path: Path) -> VolumeHeader:
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:  # By the format's rule, the last field.
            line = file.readline(1 << 16)
            if not line:
                raise ValueError("the header has no ElementDataFile")
            key, _, value = (part.strip() for part in line.decode(errors="replace").partition("="))
            fields[_MHA_SYNONYMS.get(key, key)] = value
        end_of_header = file.tell()

    def numbers(key: str, default: NDArray[np.float64]) -> NDArray[np.float64]:
        stated = np.array(fields[key].split(), dtype=float) if key in fields else default
        return stated.reshape(default.shape)

    def is_true(key: str, default: str = "False") -> bool:
        return fields.get(key, default).startswith(("T", "t", "1"))

    data_file = fields["ElementDataFile"]
    header_size = int(fields.get("HeaderSize", 0))
    is_placed = header_size >= 0 or (header_size == AT_END and not is_true("CompressedData"))
    if not is_true("BinaryData", "True") or data_file.startswith("LIST") or not is_placed:
        raise _rare_form(path, "voxels as text, in a list of files, or at no stated offset")
    spacing = "ElementSpacing" if "ElementSpacing" in fields else "ElementSize"  # As in ITK.
    if spacing not in fields:
        raise InputError(f"{path}: the header has no ElementSpacing; save it with its geometry.")
    sizes = [int(size) for size in fields["DimSize"].split()]
    axes = len(sizes)
    steps = numbers("TransformMatrix", np.eye(axes)) * numbers(spacing, np.ones((axes, 1)))
    channels = int(fields.get("ElementNumberOfChannels", 1))
    shape = _three_axes([*sizes, *[1] * (3 - axes), channels], path)
    byte_order = ">" if is_true("BinaryDataByteOrderMSB") else "<"
    is_local = data_file.upper() == "LOCAL"
    return VolumeHeader(
        grid=Grid.from_fastest_first(shape, _affine(steps, numbers("Offset", np.zeros(axes)))),
        dtype=np.dtype(byte_order + _MHA_TYPES[fields["ElementType"]]),
        data_path=path if is_local else path.parent / data_file,
        offset=max(header_size, 0) or (end_of_header if is_local else 0),
        skip=min(header_size, 0),
        compression="zlib" if is_true("CompressedData") else None,
        notes=(_NO_ORIENTATION,) * ("TransformMatrix" not in fields)
        + (NO_THICKNESS,) * (axes == 2),
    )


def _affine(steps: NDArray[np.float64], origin: NDArray[np.float64]) -> NDArray[np.float64]:
    """The affine for one step vector per row. A lone slice is taken to be 1 mm thick."""
    steps, origin = steps[:3, :3], origin[:3]
    affine = np.eye(4)
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: len(origin), 3] = origin
    if len(steps) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return affine


def _three_axes(sizes: Sequence[int], path: Path) -> Shape:
    if len(sizes) < 2 or any(size != 1 for size in sizes[3:]):
        raise InputError(
            f"{path}: its size is {' x '.join(map(str, sizes))}, not that of one volume; "
            "save each volume or channel as a file of its own."
        )
    return int(sizes[0]), int(sizes[1]), int(sizes[2]) if len(sizes) > 2 else 1


def _rare_form(path: Path, form: str) -> InputError:
    return InputError(f"{path}: this form is not read ({form}); save it raw or deflated.")


_READERS = {
    **dict.fromkeys([".nii", ".nii.gz"], ("NIfTI", _read_nifti)),
    **dict.fromkeys([".nrrd", ".nhdr"], ("NRRD", _read_nrrd)),
    **dict.fromkeys([".mha", ".mhd"], ("MHA", _read_mha)),
}
