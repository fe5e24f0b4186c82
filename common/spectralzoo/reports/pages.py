"""HTML pages, which show users' text as text and load nothing from another host."""

from pathlib import Path
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("spectralzoo.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill one of the files in ``templates/`` and write it to `path`."""
    page = _TEMPLATES.get_template(template).render(values)
    path.write_text(page, encoding="utf-8", errors="replace")
