"""matplotlib figures: a tree, and its pruning table."""

import math
from typing import Any, Literal

from .._model.checks import NONE, POSITIVE, check
from .cards import Style
from .fitting import fit_deck
from .scene import Scene
from .subject import Subject

_POINTS_PER_INCH = 72
# In points: the text of a figure made to measure, and the largest that any is given unasked.
_USUAL_FONT = 9.0
_LARGEST_FONT = 16.0
# Smaller text than this many pixels cannot be read.
_MIN_PIXELS = 7.0
# In inches: the widest figure that "auto" makes, and the most that any is made.
_WIDE = 18.0
_LARGEST_FIGURE = 60.0
# How far a small tree is spread out to fill its axes, across and down.
_MAX_STRETCH = 2.0, 1.5


def pyplot() -> Any:
    """`matplotlib.pyplot`, or an error that says how to get it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
    return pyplot


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | Literal["auto"] | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
    show_missing: bool = False,
) -> list[Any]:
    """Draw a fitted tree with matplotlib.

    Parameters
    ----------
    decision_tree, feature_names, class_names, show_missing
        As in `export_text`.
    max_depth : int, None or "auto", default="auto"
        The depth of the last nodes shown. None shows all, and "auto" as many as stay readable.
    label : "all", "root" or "none", default="all"
        Which nodes name their figures, as in `samples = 50`.
    filled : bool, default=True
        Colour nodes by class or value, or with several outputs, by purity.
    impurity, node_ids : bool, default=True and False
        Show each node's impurity, and its number.
    proportion : bool, default=False
        Give rows and classes as shares, not as counts.
    rounded : bool, default=True
        Round the corners of the boxes.
    precision : int, default=3
        The min_font decimal places of thresholds and impurities, and the digits that tell predictions apart.
    ax : matplotlib axes, optional
        Where to draw. By default the current axes, or if there is no figure, a new one of the tree's size.
    fontsize : float, optional
        The size of the text in points. It is made smaller if boxes would otherwise overlap.
    fill_colors : list of matplotlib colours, optional
        One for each class, or one in all for a regressor or several outputs.

    Returns
    -------
    list of matplotlib.text.Annotation
        One for each line of text in the picture.
    """
    check("plot_tree", "fontsize", fontsize, (POSITIVE, NONE))
    subject = Subject(decision_tree, "plot_tree", feature_names, class_names)
    plt = pyplot()
    from .figure import draw, measurer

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
    )
    if ax is None and plt.get_fignums():
        ax = plt.gca()
    if ax is None:
        min_font = fontsize or _USUAL_FONT
        space = (_POINTS_PER_INCH * _WIDE, _POINTS_PER_INCH * _WIDE)
    else:
        min_font = min(fontsize or math.inf, _MIN_PIXELS * _POINTS_PER_INCH / ax.figure.dpi)
        space = _points_of(ax)
    measure = measurer()
    deck = fit_deck(subject, max_depth, style, measure, lambda scene: _largest_font(scene, space) >= min_font)
    scene = Scene(deck, measure)
    if ax is None:
        font = min(
            min_font,
            _largest_font(scene, (_POINTS_PER_INCH * _LARGEST_FIGURE, _POINTS_PER_INCH * _LARGEST_FIGURE)),
        )
        # Headroom is left for a title.
        width = max(scene.width * font / _POINTS_PER_INCH, 1)
        height = max(scene.height * font / _POINTS_PER_INCH, 1)
        ax = plt.figure(figsize=(width, height + 0.4)).add_subplot()
        ax.figure.subplots_adjust(0, 0, 1, height / (height + 0.4))
        space = _points_of(ax)
    font = min(fontsize or _LARGEST_FONT, _largest_font(scene, space))
    spare = space[0] / font / scene.width, space[1] / font / scene.height
    # Stretching moves the nodes' middles but widens no box, so use a little less than there is.
    stretch = min(spare[0], _MAX_STRETCH[0]), min(1 + (spare[1] - 1) * 0.7, _MAX_STRETCH[1])
    if _largest_font(stretched := Scene(deck, measure, stretch), space) >= font * (1 - 1e-9):
        scene = stretched
    return draw(scene, ax, space[0] / font, space[1] / font)


def _points_of(ax: Any) -> tuple[float, float]:
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width * _POINTS_PER_INCH / ax.figure.dpi, box.height * _POINTS_PER_INCH / ax.figure.dpi


def _largest_font(scene: Scene, space: tuple[float, float]) -> float:
    """The largest font, in points, at which a scene fits."""
    return min(space[0] / scene.width, space[1] / scene.height)
