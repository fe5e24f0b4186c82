"""The stored values of a DICOM file, one frame at a time.

Compressed frames go to imagecodecs and not through pydicom's plugins. Its codecs release the GIL,
so reading overlaps with inference, and they raise on a damaged JPEG where GDCM ends the process.
"""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid

from spectralzoo.io.dicom.headers import DicomFile, fragments
from spectralzoo.io.errors import InputError, reading

_JPEG = {f"1.2.840.10008.1.2.4.{number}" for number in (50, 51, 53, 55, 57, 70)}
_JPEG_LS = {f"1.2.840.10008.1.2.4.{number}" for number in (80, 81)}
_JPEG_2000 = {f"1.2.840.10008.1.2.4.{number}" for number in (90, 91, 201, 202, 203)}

_J2K_START = b"\xff\x4f\xff\x51"
_FRAME_STARTS = (b"\xff\xd8\xff", _J2K_START, b"\0\0\0\x0cjP")


def frame_bytes(file: DicomFile, indices: Sequence[int]) -> Iterator[bytes]:
    """The frames at `indices`, as the file encodes them."""
    with reading(file.path, "DICOM"), _open_pixels(file) as stream:
        if file.syntax.is_compressed:
            frames = _fragments_by_frame(stream, file)
            for index in indices:
                yield b"".join(_read(stream, *part) for part in frames[index])
        else:
            size = file.shape[0] * file.shape[1] * file.word.itemsize
            for index in indices:
                yield _read(stream, file.pixel_offset + index * size, size)


def decode_frame(data: bytes, file: DicomFile) -> NDArray[Any]:
    """The (row, column) integers that one of `frame_bytes` holds."""
    with reading(file.path, "DICOM"):
        return _decompress(data, file) if file.syntax.is_compressed else _from_words(data, file)


def _open_pixels(file: DicomFile) -> BinaryIO:
    if file.syntax == uid.DeflatedExplicitVRLittleEndian:
        return io.BytesIO(pydicom.dcmread(file.path).PixelData)
    return file.path.open("rb")


def _read(stream: BinaryIO, offset: int, length: int) -> bytes:
    stream.seek(offset)
    return stream.read(length)


def _fragments_by_frame(stream: BinaryIO, file: DicomFile) -> list[list[tuple[int, int]]]:
    _offset_table, *parts = fragments(stream, file.pixel_offset, file.path)
    if not file.is_multiframe:
        return [parts]
    frames: list[list[tuple[int, int]]] = []
    for part in parts:
        if file.syntax == uid.RLELossless or _read(stream, part[0], 6).startswith(_FRAME_STARTS):
            frames.append([])
        frames[-1].append(part)
    return frames


def _decompress(data: bytes, file: DicomFile) -> NDArray[Any]:
    if file.syntax in _JPEG_2000:
        return _decode_jpeg_2000(data, file)
    # A buffer of the header's size keeps a damaged frame from claiming more.
    buffer: Any = bytearray(file.shape[0] * file.shape[1] * file.word.itemsize)
    if file.syntax == uid.RLELossless:
        return _from_words(imagecodecs.dicomrle_decode(data, file.word, out=buffer), file)
    if file.syntax in _JPEG:
        decoded, bits = imagecodecs.jpeg8_decode(data, out=buffer), file.bits_stored
    elif file.syntax in _JPEG_LS:
        decoded = imagecodecs.jpegls_decode(data, out=buffer)
        bits = min(file.bits_stored, data[data.index(b"\xff\xf7") + 4])  # The frame's precision.
    else:
        raise InputError(
            f"{file.path}: there is no decoder for {file.syntax.name}; "
            "export the series uncompressed, or as lossless JPEG, JPEG-LS or JPEG 2000."
        )
    if decoded.shape != file.shape:
        raise ValueError("a frame's size is not the header's")
    return _lowest_bits(decoded.astype(file.word), bits)


def _decode_jpeg_2000(data: bytes, file: DicomFile) -> NDArray[Any]:
    # The SIZ segment: the image's extent, its origin, and the first component's depth.
    right, bottom, left, top, depth = struct.unpack_from(">8x4I18xB", data, data.index(_J2K_START))
    if (bottom - top, right - left) != file.shape:
        raise ValueError("a frame's size is not the header's")
    decoded = imagecodecs.jpeg2k_decode(data).reshape(file.shape)
    # Some encoders pass signed values as unsigned ones of the same precision.
    return _lowest_bits(decoded.astype(file.word), (depth & 0x7F) + 1)


def _from_words(data: bytes | bytearray | memoryview, file: DicomFile) -> NDArray[Any]:
    return _lowest_bits(np.frombuffer(data, file.word).reshape(file.shape), file.bits_stored)


def _lowest_bits(words: NDArray[Any], bits: int) -> NDArray[Any]:
    """The values in the lowest `bits`. Those above may hold an overlay, or lack the sign."""
    unused = 8 * words.itemsize - bits
    return (words << unused) >> unused if unused > 0 else words
