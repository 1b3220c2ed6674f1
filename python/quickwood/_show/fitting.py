"""Finds how much of a tree fits in a given space."""

from collections.abc import Callable
from typing import Any

from .cards import Deck, Style
from .outline import Limit, Outline
from .scene import Measure, Scene
from .subject import Subject

_PICTURE = Limit(ends=64, depth=12)
# A tree with no more leaves than this is never cut for lack of space.
_SMALL_TREE = 16


def fit_deck(
    subject: Subject, max_depth: Any, style: Style, measure: Measure, fits: Callable[[Scene], bool]
) -> Deck:
    """The cards down to `max_depth`; if that is "auto", as deep as gives a scene that `fits`."""
    if max_depth != "auto" or subject.tree.measure(0).leaves <= _SMALL_TREE:
        return Deck(Outline(subject, max_depth, _PICTURE), style)
    deck = Deck(Outline(subject, max_depth, _PICTURE._replace(depth=1)), style)
    for depth in range(2, _PICTURE.depth + 1):
        deeper = Deck(Outline(subject, max_depth, _PICTURE._replace(depth=depth)), style)
        if deeper.outline.depth < depth or not fits(Scene(deeper, measure)):
            break
        deck = deeper
    return deck
