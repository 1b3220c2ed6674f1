"""What a picture says about each node, whatever draws it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._model.checks import BOOL, check, integers, one_of
from . import colors
from .names import printable, shorten
from .numbers import amount, brief, percent, plural
from .outline import Entry, Outline
from .wording import SHARED_MISSING, Condition, Wording

# In characters. Longer names are shortened, and sets of levels are wrapped.
_LONGEST_NAME = 36
_LONGEST_LINE = 22
_MAX_LINES_OF_LEVELS = 3
# With more classes than this, a node names its two largest and gives no format_share for the rest.
_FEW_CLASSES = 5
_MAX_OUTPUTS = 6
_MAX_TERMS = 12
_MAX_KEYS = 26
# Slivers of a bar that are thinner than this share are not drawn.
_THINNEST = 0.005


@dataclass(frozen=True)
class Style:
    """The options that all pictures share, as `plot_tree` documents them."""

    label: str = "none"
    filled: bool = True
    impurity: bool = False
    node_ids: bool = False
    proportion: bool = True
    rounded: bool = True
    precision: int = 3
    fill_colors: Any = None
    show_missing: bool = False
    special_characters: bool = True

    def check(self, caller: str) -> None:
        """Raise if an option is not valid."""
        check(caller, "label", self.label, (one_of("all", "root", "none"),))
        check(caller, "precision", self.precision, (integers(0, 100),))
        for name in ("filled", "impurity", "node_ids", "proportion", "rounded", "special_characters"):
            check(caller, name, getattr(self, name), (BOOL,))


class Card(NamedTuple):
    """The text and colours of one node, in order from the top down."""

    branch: list[str]
    """The lines on the branch that leads to it."""
    heads: list[str]
    """What it predicts."""
    bar: list[tuple[float, str]]
    """The share and colour of each class."""
    facts: list[str]
    question: str
    """The feature that its shown branches test."""
    footnote: str
    """Its note, or what was cut below it."""
    fill: str
    tip: str
    """Its branch's condition in full."""


class Deck:
    """The cards of an outline's entries, and the key to their colours."""

    def __init__(self, outline: Outline, style: Style) -> None:
        caller = outline.subject.caller
        style.check(caller)
        self.outline = outline
        self.style = style
        self._wording = wording = Wording(outline, places=style.precision, show_missing=style.show_missing)
        self._has_one_output = len(outline.root.value) == 1
        self._classes = wording.classes[0] if wording.classes and self._has_one_output else []
        given = style.fill_colors if style.filled else None
        self._colors = colors.class_colors(len(self._classes) or 1, given, caller)
        numbers = [float(entry.value[0, 0]) for entry in outline.entries]
        self._lowest = min(numbers)
        self._highest = max(numbers)
        self.cards = {entry: self._card(entry) for entry in outline.entries}

    def key(self) -> list[tuple[str, str]]:
        """The names and colours of the classes: all if they are few, or else those that are predicted."""
        if not self.style.filled:
            return []
        places = list(range(len(self._classes)))
        if len(places) > _MAX_KEYS:
            places = sorted({int(entry.value.argmax()) for entry in self.outline.entries})[:_MAX_KEYS]
        return [(shorten(self._classes[place], _LONGEST_NAME), self._colors[place]) for place in places]

    def _card(self, entry: Entry) -> Card:
        branch = []
        tip = question = ""
        footnote = printable(entry.node.note)
        if entry.parent is not None:
            condition = self._wording.step(entry)
            branch = self._branch(condition)
            tip = shorten(condition.about(self._wording.feature(entry.parent.node.feature)), 2000)
        if entry.children:
            question = shorten(self._wording.feature(entry.node.feature), _LONGEST_NAME)
            sharers = (child for child in entry.children if child.step.shares_missing)
            if any(self._wording.step(child).missing_words == SHARED_MISSING for child in sharers):
                footnote = "; ".join(filter(None, [footnote, "branches share missing"]))
        elif entry.cut:
            footnote = f"… {entry.cut.leaves:,} leaves"
        bar = []
        if self._classes and self.style.filled and entry.node.weight > 0:
            shares = entry.value[0]
            bar = [
                (float(shares[index]), self._colors[index]) for index in np.flatnonzero(shares >= _THINNEST)
            ]
        return Card(
            branch=branch,
            heads=self._heads(entry),
            bar=bar,
            facts=self._facts(entry),
            question=question,
            footnote=footnote,
            fill=self._fill(entry),
            tip=tip,
        )

    def _branch(self, condition: Condition) -> list[str]:
        relation, operands, lower, missing_words = condition
        operands = [shorten(operand, _LONGEST_NAME) for operand in operands]
        at_most = "≤" if self.style.special_characters else "<="
        if relation in ("=", "is"):
            lines = operands
        elif relation in ("in", "not in"):
            lines = _wrap(operands) if relation == "in" else ["all others"]
        else:
            lines = [f"> {lower} and"] if lower else []
            lines.append(f"{at_most if relation == '<=' else relation} {operands[0]}")
        return lines if missing_words in ("", SHARED_MISSING) else [*lines, missing_words]

    def _heads(self, entry: Entry) -> list[str]:
        if entry.node.equation is not None and not entry.node.branches:
            terms = self._wording.terms(entry.node.equation, self.style.precision)
            return _at_most([shorten(term, 2 * _LONGEST_NAME) for term in terms], _MAX_TERMS, "term")
        heads = self._wording.predictions(entry, 0, self.style.precision, ",")
        return _at_most([shorten(head, _LONGEST_NAME) for head in heads], _MAX_OUTPUTS, "output")

    def _facts(self, entry: Entry) -> list[str]:
        style = self.style
        node = entry.node
        is_named = style.label == "all" or (style.label == "root" and entry.parent is None)
        facts = []
        if self._wording.classes and node.weight > 0:
            outputs = list(zip(self._wording.shares(entry), self._wording.classes, strict=True))
            for shares, names in outputs[:_MAX_OUTPUTS]:
                facts += self._class_mix(shares, names, node.weight, is_named)
        rows = node.weight if node.rows is None else node.rows
        share = percent(self.outline.share(entry))
        if is_named:
            facts.append(f"samples = {share}" if style.proportion else f"samples = {amount(rows)} ({share})")
        else:
            facts.append(f"{share} of rows" if style.proportion else f"{plural(rows, 'row')} ({share})")
        if style.impurity and node.impurity is not None:
            name = f"{self.outline.tree.criterion} = " if is_named else ""
            is_large = node.impurity >= 1e5
            impurity = f"{node.impurity:.3g}" if is_large else brief(node.impurity, style.precision)
            facts.append(name + impurity)
        if style.node_ids:
            facts.append(f"node #{entry.index}" if is_named else f"#{entry.index}")
        return facts

    def _class_mix(self, shares: np.ndarray, names: list[str], weight: float, is_named: bool) -> list[str]:
        def format_share(share: float) -> str:
            return percent(share) if self.style.proportion else amount(share * weight, "")

        if len(shares) > _FEW_CLASSES:
            largest = [place for place in np.argsort(-shares, kind="stable")[:2] if shares[place] > 0]
            parts = [
                f"{shorten(names[index], _LONGEST_LINE)}: {format_share(shares[index])}" for index in largest
            ]
            return _wrap(parts)
        formatted = [format_share(share) for share in shares]
        return [f"value = [{', '.join(formatted)}]" if is_named else " · ".join(formatted)]

    def _fill(self, entry: Entry) -> str:
        if not self.style.filled or entry.node.weight == 0:
            return colors.PAPER
        if self._classes:
            return colors.tint(self._colors[entry.value.argmax()], colors.lead_of(entry.value[0]))
        if not self._has_one_output:
            # No one value can stand for several outputs, so the colour shows how much impurity has gone.
            impurity = entry.node.impurity
            at_root = self.outline.root.node.impurity
            purity = max(0.0, 1 - impurity / at_root) if impurity is not None and at_root else 0.0
            return colors.tint(self._colors[0], purity)
        # Halves, so that a range that spans all floats does not overflow.
        span = self._highest / 2 - self._lowest / 2
        place = (float(entry.value[0, 0]) / 2 - self._lowest / 2) / span if span else 0.5
        if self.style.fill_colors is None:
            return colors.on_scale(place)
        return colors.tint(self._colors[0], place)


def _at_most(lines: list[str], max_lines: int, noun: str) -> list[str]:
    """At max_lines so many lines, of which the last says how many are left out."""
    if len(lines) <= max_lines:
        return lines
    return [*lines[: max_lines - 1], f"and {len(lines) - max_lines + 1} more {noun}s"]


def _wrap(items: list[str]) -> list[str]:
    """A list on a few short lines, and then how many items are left out."""
    lines = [items[0]]
    for done, item in enumerate(items[1:], 1):
        if len(lines[-1]) + len(item) + 2 <= _LONGEST_LINE:
            lines[-1] += f", {item}"
        elif len(lines) < _MAX_LINES_OF_LEVELS or done == len(items) - 1:
            lines[-1:] = [f"{lines[-1]},", item]
        else:
            return [*lines, f"and {len(items) - done:,} more"]
    return lines
