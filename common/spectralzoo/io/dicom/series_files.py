"""The files of one DICOM series, streamed, with UIDs that follow from their content."""

import hashlib
import io
import struct
import uuid
from pathlib import Path
from typing import BinaryIO, Literal

import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

_PIXEL_ELEMENTS = {"OW": b"\xe0\x7f\x10\x00OW\0\0", "OF": b"\xe0\x7f\x08\x00OF\0\0"}


def derive_uid(*values: object) -> str:
    """A UID of the UUID form (PS3.5 B.2) that depends on `values` alone; always 44 characters."""
    number = uuid.uuid5(uuid.NAMESPACE_OID, ascii(values)).int
    return f"2.25.{number | 1 << 127}"  # The top bit fixes the number of digits.


PENDING_SERIES_UID = derive_uid("pending series")
PENDING_INSTANCE_UID = derive_uid("pending instance")


class SeriesFiles:
    """Writes `folder/00001.dcm` and onwards.

    A PACS drops an instance whose UID it has seen, so a repeated result must keep its UIDs and any
    other must not. They come from a hash of the whole series, which is known only after its last
    pixel. Until then the headers hold stand-ins of the same length, which `finish` overwrites.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._content = hashlib.sha256()
        self._headers: list[tuple[Path, int]] = []
        self._file: BinaryIO | None = None

    def begin(self, dataset: Dataset, pixel_type: Literal["OW", "OF"], pixel_bytes: int) -> None:
        """Start the next instance. Its pixels follow through `append`."""
        self.close()
        dataset.InstanceNumber = len(self._headers) + 1
        header = _encode(dataset) + _PIXEL_ELEMENTS[pixel_type] + struct.pack("<I", pixel_bytes)
        path = self._folder / f"{dataset.InstanceNumber:05d}.dcm"
        self._headers.append((path, len(header)))
        self._file = path.open("wb")
        self.append(header)

    def append(self, data: bytes) -> None:
        assert self._file is not None
        self._content.update(data)
        self._file.write(data)

    def finish(self) -> None:
        self.close()
        series_uid = derive_uid(self._content.hexdigest())
        for path, size in self._headers:
            instance_uid = derive_uid(series_uid, path.name)
            with path.open("r+b") as file:
                header = file.read(size).replace(PENDING_SERIES_UID.encode(), series_uid.encode())
                file.seek(0)
                file.write(header.replace(PENDING_INSTANCE_UID.encode(), instance_uid.encode()))

    def close(self) -> None:
        if self._file:
            self._file.close()


def _encode(dataset: Dataset) -> bytes:
    dataset.SeriesInstanceUID = PENDING_SERIES_UID
    dataset.SOPInstanceUID = PENDING_INSTANCE_UID
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    buffer = io.BytesIO()
    pydicom.dcmwrite(buffer, dataset, enforce_file_format=True)
    return buffer.getvalue()
