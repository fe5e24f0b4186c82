"""The parts of which a report is made."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which those with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_DPI = 130


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are shown as they are. The first column names the row."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass
class Picture:
    """A PNG that lies inside the page, so that the page is one file."""

    description: str
    address: str = ""
    width_px: int = 0


@dataclass(frozen=True)
class Section:
    """A heading with its paragraphs, tables and pictures, and its entries of the statistics.

    One that `quotes_table` shows a user's cells or headings, so it stays out of MLflow.
    """

    title: str
    text: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    pictures: Sequence[Picture] = ()
    statistics: Mapping[str, Any] = field(default_factory=dict)
    quotes_table: bool = False


@contextmanager
def drawing(picture: Picture, width: float, height: float) -> Iterator[Figure]:
    """A Matplotlib figure of this size in inches, which fills `picture` when the block ends."""
    from cycler import cycler
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: Any = {
        "text.parse_math": False,  # A user's name may hold a dollar sign.
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
        "legend.frameon": False,
    }
    with rc_context(style), io.BytesIO() as png:
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
        picture.address = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        picture.width_px = round(100 * width)
