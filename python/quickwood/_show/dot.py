"""A tree in Graphviz's DOT language."""

import html
import os
from pathlib import Path
from typing import Any, Literal

from .._model.checks import BOOL, NONE, Constraint, check
from . import colors
from .cards import Card, Deck, Style
from .names import printable
from .outline import Entry, Limit, Outline
from .subject import Subject

_GRAPH = Limit(ends=128, depth=20)
_TEXT = Constraint("a str", lambda value: isinstance(value, str))
_PATH = Constraint("a path", lambda value: isinstance(value, str | os.PathLike))
_FILE = Constraint("an open text file", lambda value: hasattr(value, "write"))


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | Literal["auto"] | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = True,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
    show_missing: bool = False,
) -> str | None:
    """Describe a fitted tree in Graphviz's DOT language, which `dot -Tpng tree.dot -o tree.png` draws.

    Parameters
    ----------
    decision_tree, feature_names, class_names, show_missing
        As in `export_text`.
    label, filled, impurity, node_ids, proportion, rounded, precision, fill_colors
        As in `plot_tree`.
    out_file : path or open text file, optional
        Where to write. By default the DOT is returned.
    max_depth : int, None or "auto", default="auto"
        The depth of the last nodes shown. None shows all, and "auto" as much as gives 128 leaves.
    leaves_parallel : bool, default=False
        Put all leaves in the last row.
    rotate : bool, default=False
        Draw from left to right.
    special_characters : bool, default=False
        Write `≤` for `<=`.
    fontname : str, default="helvetica"
        The font of all text.

    Returns
    -------
    str or None
        The DOT source, unless it was written to `out_file`.
    """
    check("export_graphviz", "out_file", out_file, (_PATH, _FILE, NONE))
    check("export_graphviz", "fontname", fontname, (_TEXT,))
    check("export_graphviz", "leaves_parallel", leaves_parallel, (BOOL,))
    check("export_graphviz", "rotate", rotate, (BOOL,))
    style = Style(
        label=label,
        filled=filled,
        impurity=impurity,
        node_ids=node_ids,
        proportion=proportion,
        rounded=rounded,
        precision=precision,
        fill_colors=fill_colors,
        show_missing=show_missing,
        special_characters=special_characters,
    )
    subject = Subject(decision_tree, "export_graphviz", feature_names, class_names)
    outline = Outline(subject, max_depth, _GRAPH)
    deck = Deck(outline, style)
    font = f'fontname="{_escape(printable(fontname))}"'
    cut = outline.what_was_cut()
    caption = f', label="{cut}"' if cut else ""
    lines = [
        f"graph [{font}, ordering=out, ranksep=0.3, rankdir={'LR' if rotate else 'TB'}{caption}];",
        f'node [{font}, shape=box, color="{colors.BORDER}", fontcolor="{colors.INK}"];',
        f'edge [{font}, color="{colors.LINE}", arrowhead=none];',
    ]
    for entry, card in deck.cards.items():
        lines.append(_node(entry, card, rounded))
        if entry.parent is not None:
            branch = "<br/>".join(f" {_escape(line)} " for line in card.branch)
            width = 1 + 7 * outline.share(entry)
            lines.append(f"{entry.parent.index} -> {entry.index} [label=<{branch}>, penwidth={width:.1f}];")
    if leaves_parallel:
        leaves = "; ".join(str(entry.index) for entry in outline.entries if not entry.children)
        lines.append(f"{{rank=same; {leaves}}}")
    # pydotplus reads a line break between a last semicolon and the brace as one more node.
    source = "\n".join(["digraph Tree {", *lines]).removesuffix(";") + "}\n"
    if out_file is None:
        return source
    if _PATH.accepts(out_file):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def _escape(text: str) -> str:
    """Text for a label in Graphviz's HTML, as ASCII so that a file in any encoding can hold it."""
    # Graphviz reads \N, \G and the like even here, and a lone "]" upsets the XML parser that it uses.
    escaped = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def _node(entry: Entry, card: Card, rounded: bool) -> str:
    lines = [*(f"<b>{_escape(head)}</b>" for head in card.heads), *map(_escape, card.facts)]
    cells = [f"<tr><td>{line}</td></tr>" for line in lines]
    below = [f"<b>{_escape(card.question)}</b>" if card.question else "", _escape(card.footnote)]
    if any(below):
        cells += ["<hr/>", *(f"<tr><td>{line}</td></tr>" for line in below if line)]
    table = f'<table border="0" cellspacing="0" cellpadding="2">{"".join(cells)}</table>'
    look = "filled,rounded" if rounded else "filled"
    if entry.cut:
        look += ",dashed"
    return f'{entry.index} [label=<{table}>, style="{look}", fillcolor="{card.fill}"];'
