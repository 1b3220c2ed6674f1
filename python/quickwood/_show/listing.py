"""Small tables that read well in a terminal and in a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._table import Schema
from .names import printable


def format_number(value: float) -> str:
    """A number to about four digits, without an exponent where it reads well as it is."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def feature_names(schema: Schema) -> np.ndarray:
    """The columns' names, or feature_0 and so on."""
    names = schema.names
    if names is None:
        return np.array([f"feature_{index}" for index in range(schema.n_features)], object)
    return names


def align_columns(rows: Sequence[Sequence[str]], *, has_row_names: bool) -> list[str]:
    """A line for each row, with the cells aligned right. Row names, in the first column, are aligned left."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        if has_row_names:
            cells[0] = row[0].ljust(widths[0])
        lines.append("  ".join(cells).rstrip())
    return lines


class Listing(NamedTuple):
    """A line of text, and the table under it, if any. The first row and column are headings."""

    title: str
    rows: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        """Aligned in columns."""
        return "\n".join([printable(self.title), *align_columns(self.rows, has_row_names=True)])

    def html(self) -> str:
        """As an HTML fragment."""

        def cell(row: int, column: int, text: str) -> str:
            tag = "th" if row == 0 or column == 0 else "td"
            side = "left" if column == 0 else "right"
            return f'<{tag} style="text-align:{side};padding:2px 8px">{html.escape(printable(text))}</{tag}>'

        rows = [
            f"<tr>{''.join(cell(row, column, text) for column, text in enumerate(cells))}</tr>"
            for row, cells in enumerate(self.rows)
        ]
        table = f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>" if rows else ""
        return f"<p>{html.escape(printable(self.title))}</p>{table}"


class Listed:
    """An object that shows itself as listings."""

    def _listings(self) -> list[Listing]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(listing.text() for listing in self._listings())

    def _repr_html_(self) -> str:
        return f"<div>{''.join(listing.html() for listing in self._listings())}</div>"
