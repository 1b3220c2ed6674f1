"""A picture of a tree as boxes, curves and text, which SVG and matplotlib both draw.

Lengths are in units of the font size, from the top left corner.
"""

from collections.abc import Callable
from typing import NamedTuple

from . import colors
from .cards import Card, Deck
from .layout import centers
from .outline import Entry

Measure = Callable[[str, bool], float]
"""The width of some text, plain or bold."""

_LINE, _BAR, _PADDING, _GAP, _MARGIN = 1.25, 0.45, 0.4, 0.9, 0.6
_SMALL, _NARROWEST_BOX, _MIN_DROP, _SWATCH = 0.9, 4.0, 2.2, 0.9
_THINNEST, _THICKEST = 0.09, 0.9


class Box(NamedTuple):
    """A rectangle."""

    x: float
    y: float
    width: float
    height: float
    fill: str
    border: str | None = None
    radius: float = 0.0
    is_dashed: bool = False
    tip: str = ""


class Curve(NamedTuple):
    """A branch of six points: a line, a cubic Bézier curve with its two controls, and another line."""

    points: list[tuple[float, float]]
    width: float


class Text(NamedTuple):
    """One line, centred on `x`, with its baseline at `y`."""

    x: float
    y: float
    text: str
    size: float = 1.0
    is_bold: bool = False
    color: str | None = None
    """None for text outside the boxes, which must suit the page's background."""


class Scene:
    """The shapes of a deck. They are drawn in the order curves, boxes, texts."""

    def __init__(self, deck: Deck, measure: Measure, stretch: tuple[float, float] = (1.0, 1.0)) -> None:
        """`stretch` spreads the nodes out, across and down, without making them larger."""
        self._deck, self._measure = deck, measure
        self.curves: list[Curve] = []
        self.boxes: list[Box] = []
        self.texts: list[Text] = []
        outline, cards = deck.outline, deck.cards
        widths = {entry: self._full_width(card) + _GAP for entry, card in cards.items()}
        xs = {entry: x * stretch[0] for entry, x in centers(outline.entries, widths).items()}
        left = min(x - widths[entry] / 2 for entry, x in xs.items())
        right = max(x + widths[entry] / 2 for entry, x in xs.items())
        caption = outline.what_was_cut()
        key = [(name, color, _SWATCH + 0.4 + measure(name, False) + 1.2) for name, color in deck.key()]
        widest = max(right - left, measure(caption, False) * _SMALL, min(sum(k[2] for k in key), 30.0))
        self.width = max([widest, *(k[2] for k in key)]) + 2 * _MARGIN
        xs = {entry: x + (self.width - left - right) / 2 for entry, x in xs.items()}
        bottom = self._draw_key(key, self._draw_tree(xs, *stretch) + 0.8 * bool(key or caption))
        self.height = self._write(self.width / 2, bottom, [caption], size=_SMALL) + _MARGIN

    def _box_width(self, card: Card) -> float:
        heads = [self._measure(head, True) for head in card.heads]
        facts = [self._measure(fact, False) * _SMALL for fact in card.facts]
        return max(_NARROWEST_BOX, *heads, *facts) + 3 * _PADDING

    def _full_width(self, card: Card) -> float:
        branch = [self._measure(line, False) + _GAP / 2 for line in card.branch]
        below = self._measure(card.question, True), self._measure(card.footnote, False) * _SMALL
        return max(self._box_width(card), *branch, *below)

    def _draw_tree(self, xs: dict[Entry, float], across: float, down: float) -> float:
        """Draw one depth after another, and return the bottom."""
        cards, level, bottom = self._deck.cards, [self._deck.outline.root], _MARGIN
        feet: dict[Entry, float] = {}
        while level:
            reach = max(abs(xs[entry] - xs[entry.parent or entry]) for entry in level)
            # Long branches drop further, so that they do not lie flat.
            drop = (_MIN_DROP + min(reach / across / 10, 3.0) + 7 * (down - 1)) * bool(feet)
            start, top = bottom, bottom + drop + _LINE * max(len(cards[entry].branch) for entry in level)
            for entry in level:
                x, card = xs[entry], cards[entry]
                if entry.parent is not None:
                    end = top - _LINE * len(card.branch) - 0.15
                    self._write(x, end, card.branch)
                    self._draw_branch(entry, (xs[entry.parent], feet[entry.parent]), (x, end), start, drop)
                feet[entry] = self._draw_card(entry, x, top)
                bottom = max(bottom, feet[entry])
            level = [child for entry in level for child in entry.children]
        return bottom

    def _draw_branch(
        self, entry: Entry, start: tuple[float, float], end: tuple[float, float], top: float, drop: float
    ) -> None:
        """It runs sideways only in the free band of height `drop` below `top`."""
        width = _THINNEST + (_THICKEST - _THINNEST) * self._deck.outline.share(entry)
        top, bottom, middle = top + 0.2, top + drop - 0.15, top + drop / 2
        points = [(start[0], start[1] + 0.2), (start[0], top), (start[0], middle + drop / 4)]
        self.curves.append(Curve([*points, (end[0], middle - drop / 4), (end[0], bottom), end], width))

    def _draw_card(self, entry: Entry, x: float, top: float) -> float:
        card = self._deck.cards[entry]
        width, y = self._box_width(card), top + _PADDING / 2
        y = self._write(x, y, card.heads, is_bold=True, color=colors.INK)
        bar, inner = [], width - 3 * _PADDING
        if card.bar:
            bar, start = [Box(x - inner / 2, y + 0.1, inner, _BAR, colors.LINE)], x - inner / 2
            for share, color in card.bar:
                bar.append(Box(start, y + 0.1, share * inner, _BAR, color))
                start += share * inner
            y += _BAR + 0.3
        y = self._write(x, y, card.facts, size=_SMALL, color=colors.INK) + _PADDING / 2
        radius, is_cut = 0.45 * self._deck.style.rounded, entry.cut is not None
        frame = Box(x - width / 2, top, width, y - top, card.fill, colors.BORDER, radius, is_cut, card.tip)
        self.boxes += [frame, *bar]
        y = self._write(x, y + 0.15, [card.question], is_bold=True)
        return self._write(x, y, [card.footnote], size=_SMALL)

    def _draw_key(self, key: list[tuple[str, str, float]], y: float) -> float:
        """Draw the classes' names, colours and widths in centred rows, and return the bottom."""
        while key:
            count, used = 1, key[0][2]
            while count < len(key) and used + key[count][2] <= self.width:
                count, used = count + 1, used + key[count][2]
            x = (self.width - used + 1.2) / 2
            for name, color, width in key[:count]:
                self.boxes.append(Box(x, y + (_LINE - _SWATCH) / 2, _SWATCH, _SWATCH, color, radius=0.15))
                self._write(x + _SWATCH + 0.4 + self._measure(name, False) / 2, y, [name])
                x += width
            key, y = key[count:], y + _LINE + 0.2
        return y

    def _write(
        self,
        x: float,
        y: float,
        lines: list[str],
        *,
        size: float = 1.0,
        is_bold: bool = False,
        color: str | None = None,
    ) -> float:
        """Write lines from `y` down, and return their bottom."""
        for line in filter(None, lines):
            self.texts.append(Text(x, y + 0.97 * size, line, size, is_bold, color))
            y += _LINE * size
        return y
