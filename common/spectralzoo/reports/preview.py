"""A case at a glance: the scan and each map, in an axial and a coronal cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

_TILE_PX = 300
_LINE_PX = 24
_GAP_PX = 6
_BAR_PX = 8
_FEWEST_CORONAL_SLICES = 8


@dataclass(frozen=True)
class Panel:
    """One column of the preview: a title, and the values at the ends of its colour scale."""

    title: str
    window: Sequence[float]
    colormap: str = "gray"


class Preview:
    """Keeps the middle slice and the middle row of a volume that arrives in slabs.

    Args:
        panels: One for each channel of the slabs.
        shape: The volume's (slices, rows, columns), with rows to the back and columns to the left.
        spacing_mm: The spacing along those axes; for slices, negative if they run to the feet.
    """

    def __init__(
        self, panels: Sequence[Panel], shape: Sequence[int], spacing_mm: Sequence[float]
    ) -> None:
        self._panels = panels
        self._extent_mm = np.abs(np.multiply(shape, spacing_mm))
        self._head_first = slice(None, None, -1 if spacing_mm[0] > 0 else 1)
        self._slices, rows, columns = shape
        self._axial = np.zeros((len(panels), rows, columns), np.float32)
        self._coronal = np.zeros((len(panels), self._slices, columns), np.float32)

    def add(self, index: int, channels: Sequence[NDArray[np.float32]]) -> None:
        """Take slice `index`, as one (rows, columns) image for each panel."""
        self._coronal[:, index] = [image[len(image) // 2] for image in channels]
        if index == self._slices // 2:
            self._axial[:] = channels

    def save(self, path: Path, caption: Sequence[str]) -> None:
        """Write the picture as a PNG, with lines of text above it and in its description."""
        length_mm, depth_mm, width_mm = self._extent_mm
        cuts = [(self._axial, depth_mm / width_mm)]
        if self._slices >= _FEWEST_CORONAL_SLICES:
            cuts.append((self._coronal[:, self._head_first], length_mm / width_mm))
        columns = [
            _column(panel, [_tile(images[index], aspect, panel) for images, aspect in cuts])
            for index, panel in enumerate(self._panels)
        ]
        top = len(caption) * _LINE_PX + 2 * _GAP_PX
        size = (len(columns) * (_TILE_PX + _GAP_PX) + _GAP_PX, top + columns[0].height)
        picture = Image.new("RGB", size)
        for index, line in enumerate(caption):
            _write(picture, (_GAP_PX, _GAP_PX + index * _LINE_PX), line, colour="gold")
        for index, column in enumerate(columns):
            picture.paste(column, (_GAP_PX + index * (_TILE_PX + _GAP_PX), top))
        text = PngInfo()
        text.add_text("Description", " ".join(caption))
        picture.save(path, pnginfo=text, compress_level=3)


def _tile(image: NDArray[np.floating], aspect: float, panel: Panel) -> Image.Image:
    """An image in colour and in true proportions, at most one tile wide and two high."""
    scale = _TILE_PX * min(1, 2 / aspect)
    size = (max(1, round(scale)), max(1, round(scale * aspect)))
    low, high = panel.window
    levels = np.clip((image - low) / (high - low), 0, 1).astype(np.float32)
    resized = np.asarray(Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR))
    return Image.fromarray(colormaps[panel.colormap](resized, bytes=True)[..., :3])


def _column(panel: Panel, tiles: Sequence[Image.Image]) -> Image.Image:
    low, high = panel.window
    bar = _tile(np.linspace([low], [high], _TILE_PX, axis=1), _BAR_PX / _TILE_PX, panel)
    parts = [*tiles, bar]
    height = 2 * _LINE_PX + sum(part.height + _GAP_PX for part in parts)
    column = Image.new("RGB", (_TILE_PX, height))
    _write(column, (_TILE_PX // 2, 0), panel.title, anchor="ma")
    top = _LINE_PX
    for part in parts:
        column.paste(part, ((_TILE_PX - part.width) // 2, top))
        top += part.height + _GAP_PX
    _write(column, (0, top - _GAP_PX), f"{low:g}")
    _write(column, (_TILE_PX - 2 * _GAP_PX, top - _GAP_PX), f"{high:g}", anchor="ra")
    return column


def _write(
    image: Image.Image, at: tuple[int, int], text: str, anchor: str = "la", colour: str = "white"
) -> None:
    font = ImageFont.load_default(size=16)
    ImageDraw.Draw(image).text(at, text, fill=colour, font=font, anchor=anchor)
