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

_LINE_HEIGHT = 1.25
# The height of the bar that shows a node's classes.
_BAR_HEIGHT = 0.45
# The space inside a box, between neighbouring boxes, and around the picture.
_PADDING = 0.4
_SPACING = 0.9
_MARGIN = 0.6
_SMALL_TEXT = 0.9
_MIN_BOX_WIDTH = 4.0
# The least height of the band between two depths, in which the branches run sideways.
_MIN_DROP = 2.2
# The side of a colour swatch in the key, and the space after it and after its name.
_SWATCH = 0.9
_AFTER_SWATCH = 0.4
_AFTER_NAME = 1.2
# A key may widen the picture up to this, and is wrapped beyond it.
_MAX_KEY_WIDTH = 30.0
# The width of a branch that takes no rows, and of one that takes all.
_THINNEST = 0.09
_THICKEST = 0.9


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


class _KeyItem(NamedTuple):
    """One class in the key to the colours."""

    name: str
    color: str
    width: float


class Scene:
    """The shapes of a deck. They are drawn in the order curves, boxes, texts."""

    def __init__(self, deck: Deck, measure: Measure, stretch: tuple[float, float] = (1.0, 1.0)) -> None:
        """`stretch` spreads the nodes out, across and down, without making them larger."""
        self._deck = deck
        self._measure = measure
        self.curves: list[Curve] = []
        self.boxes: list[Box] = []
        self.texts: list[Text] = []
        outline = deck.outline
        cards = deck.cards
        widths = {entry: self._full_width(card) + _SPACING for entry, card in cards.items()}
        xs = {entry: x * stretch[0] for entry, x in centers(outline.entries, widths).items()}
        left = min(x - widths[entry] / 2 for entry, x in xs.items())
        right = max(x + widths[entry] / 2 for entry, x in xs.items())
        caption = outline.what_was_cut()
        key = [
            _KeyItem(name, color, _SWATCH + _AFTER_SWATCH + measure(name, False) + _AFTER_NAME)
            for name, color in deck.key()
        ]
        key_width = min(sum(item.width for item in key), _MAX_KEY_WIDTH)
        widest = max(right - left, measure(caption, False) * _SMALL_TEXT, key_width)
        self.width = max([widest, *(item.width for item in key)]) + 2 * _MARGIN
        xs = {entry: x + (self.width - left - right) / 2 for entry, x in xs.items()}
        bottom = self._draw_tree(xs, *stretch)
        if key or caption:
            bottom += 0.8
        bottom = self._draw_key(key, bottom)
        self.height = self._write(self.width / 2, bottom, [caption], size=_SMALL_TEXT) + _MARGIN

    def _box_width(self, card: Card) -> float:
        heads = [self._measure(head, True) for head in card.heads]
        facts = [self._measure(fact, False) * _SMALL_TEXT for fact in card.facts]
        return max(_MIN_BOX_WIDTH, *heads, *facts) + 3 * _PADDING

    def _full_width(self, card: Card) -> float:
        branch = [self._measure(line, False) + _SPACING / 2 for line in card.branch]
        below = self._measure(card.question, True), self._measure(card.footnote, False) * _SMALL_TEXT
        return max(self._box_width(card), *branch, *below)

    def _draw_tree(self, xs: dict[Entry, float], across: float, down: float) -> float:
        """Draw one depth after another, and return the bottom."""
        cards = self._deck.cards
        level = [self._deck.outline.root]
        bottom = _MARGIN
        bottoms: dict[Entry, float] = {}
        while level:
            widest_branch = max(abs(xs[entry] - xs[entry.parent or entry]) for entry in level)
            # Long branches drop further, so that they do not lie flat.
            is_root = not bottoms
            drop = 0.0 if is_root else _MIN_DROP + min(widest_branch / across / 10, 3.0) + 7 * (down - 1)
            start = bottom
            top = bottom + drop + _LINE_HEIGHT * max(len(cards[entry].branch) for entry in level)
            for entry in level:
                x = xs[entry]
                card = cards[entry]
                if entry.parent is not None:
                    end = top - _LINE_HEIGHT * len(card.branch) - 0.15
                    self._write(x, end, card.branch)
                    self._draw_branch(entry, (xs[entry.parent], bottoms[entry.parent]), (x, end), start, drop)
                bottoms[entry] = self._draw_card(entry, x, top)
                bottom = max(bottom, bottoms[entry])
            level = [child for entry in level for child in entry.children]
        return bottom

    def _draw_branch(
        self, entry: Entry, start: tuple[float, float], end: tuple[float, float], top: float, drop: float
    ) -> None:
        """It runs sideways only in the free band of height `drop` below `top`."""
        width = _THINNEST + (_THICKEST - _THINNEST) * self._deck.outline.share(entry)
        bottom = top + drop - 0.15
        middle = top + drop / 2
        top += 0.2
        points = [(start[0], start[1] + 0.2), (start[0], top), (start[0], middle + drop / 4)]
        self.curves.append(Curve([*points, (end[0], middle - drop / 4), (end[0], bottom), end], width))

    def _draw_card(self, entry: Entry, x: float, top: float) -> float:
        card = self._deck.cards[entry]
        width = self._box_width(card)
        y = top + _PADDING / 2
        y = self._write(x, y, card.heads, is_bold=True, color=colors.INK)
        bar = []
        inner = width - 3 * _PADDING
        if card.bar:
            bar = [Box(x - inner / 2, y + 0.1, inner, _BAR_HEIGHT, colors.LINE)]
            start = x - inner / 2
            for share, color in card.bar:
                bar.append(Box(start, y + 0.1, share * inner, _BAR_HEIGHT, color))
                start += share * inner
            y += _BAR_HEIGHT + 0.3
        y = self._write(x, y, card.facts, size=_SMALL_TEXT, color=colors.INK) + _PADDING / 2
        radius = 0.45 if self._deck.style.rounded else 0.0
        is_cut = entry.cut is not None
        frame = Box(x - width / 2, top, width, y - top, card.fill, colors.BORDER, radius, is_cut, card.tip)
        self.boxes += [frame, *bar]
        y = self._write(x, y + 0.15, [card.question], is_bold=True)
        return self._write(x, y, [card.footnote], size=_SMALL_TEXT)

    def _draw_key(self, key: list[_KeyItem], y: float) -> float:
        """Draw the classes' names, colours and widths in centred rows, and return the bottom."""
        while key:
            count = 1
            used = key[0].width
            while count < len(key) and used + key[count].width <= self.width:
                used += key[count].width
                count += 1
            x = (self.width - used + _AFTER_NAME) / 2
            for name, color, width in key[:count]:
                self.boxes.append(
                    Box(x, y + (_LINE_HEIGHT - _SWATCH) / 2, _SWATCH, _SWATCH, color, radius=0.15)
                )
                self._write(x + _SWATCH + _AFTER_SWATCH + self._measure(name, False) / 2, y, [name])
                x += width
            key = key[count:]
            y = y + _LINE_HEIGHT + 0.2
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
            y += _LINE_HEIGHT * size
        return y
