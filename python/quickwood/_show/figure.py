"""Draws a scene on matplotlib axes. Only `plot_tree` imports this, as matplotlib is optional."""

from functools import lru_cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path
from matplotlib.text import Annotation

from . import colors
from .scene import Measure, Scene

_STEPS = [Path.MOVETO, Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
_BORDER = 0.07
# Small text is snapped to whole pixels, which widens it.
_HINTING = 1.04


def measurer() -> Measure:
    """Measures text in matplotlib's current font."""
    files = [findfont(FontProperties(weight=weight)) for weight in ("normal", "bold")]

    @lru_cache(None)
    def advance(character: str, is_bold: bool) -> float:
        font = get_font(files[is_bold])
        if not font.get_char_index(ord(character)):
            return 1.2  # drawn in a fallback font, and most likely a full-width character
        font.set_size(100, 72)
        return font.load_char(ord(character)).linearHoriAdvance / 2**16 / 100

    return lambda text, is_bold: _HINTING * sum(advance(character, is_bold) for character in text)


def _points_per_unit(ax: Any) -> float:
    return float(ax.transData.get_matrix()[0, 0] * 72 / ax.figure.dpi)


class _Label(Annotation):
    """Text that keeps its size in the scene when the axes are resized, and so stays in its box."""

    scale = 1.0
    follows_axes = True

    def set_fontsize(self, fontsize: Any) -> None:
        self.follows_axes = False
        super().set_fontsize(fontsize)

    def draw(self, renderer: Any) -> None:
        if self.follows_axes:
            super().set_fontsize(self.scale * _points_per_unit(self.axes))
        super().draw(renderer)


class _Shapes(PatchCollection):
    """Patches whose line widths are in the scene's units."""

    def __init__(self, patches: list[Any]) -> None:
        super().__init__(patches, match_original=True)
        self._widths = [patch.get_linewidth() for patch in patches]

    def draw(self, renderer: Any) -> None:
        scale = _points_per_unit(self.axes)
        self.set_linewidth([width * scale for width in self._widths])
        super().draw(renderer)


def draw(scene: Scene, ax: Axes, width: float, height: float) -> list[Annotation]:
    """Draw the scene in the middle of axes that span `width` by `height` of its units."""
    ax.clear()
    ax.set_axis_off()
    ax.set_xlim((scene.width - width) / 2, (scene.width + width) / 2)
    ax.set_ylim((scene.height + height) / 2, (scene.height - height) / 2)
    ax.set_aspect("equal")
    patches: list[Any] = [
        PathPatch(Path(curve.points, _STEPS), fill=False, edgecolor=colors.LINE, linewidth=curve.width)
        for curve in scene.curves
    ]
    patches += [
        FancyBboxPatch(
            (box.x, box.y),
            box.width,
            box.height,
            boxstyle=f"round,pad=0,rounding_size={box.radius}",
            facecolor=box.fill,
            edgecolor=box.border or "none",
            linewidth=_BORDER,
            linestyle=(0, (4, 3)) if box.is_dashed else "solid",
        )
        for box in scene.boxes
    ]
    ax.add_collection(_Shapes(patches), autolim=False)
    labels: list[Annotation] = []
    scale = _points_per_unit(ax)
    for text in scene.texts:
        label = _Label(
            text.text,
            (text.x, text.y),
            ha="center",
            va="baseline",
            fontsize=text.size * scale,
            fontweight="bold" if text.is_bold else "normal",
            color=text.color or mpl.rcParams["text.color"],
            parse_math=False,
            usetex=False,
            in_layout=False,
        )
        label.scale = text.size
        label.follows_axes = True
        ax.add_artist(label)
        labels.append(label)
    return labels
