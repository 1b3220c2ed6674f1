"""Places the nodes of a tree side by side, as closely as they fit without touching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .outline import Entry


@dataclass
class _Contour:
    """A subtree's outermost edge on one side at each depth, deepest first, less `shift`."""

    edges: list[float]
    shift: float = 0.0

    def cover(self, other: "_Contour") -> "_Contour":
        """This contour, continued by `other` where that is deeper. It costs the shorter one's length."""
        if len(self.edges) >= len(other.edges):
            return self
        other.edges[-len(self.edges) :] = [edge + self.shift - other.shift for edge in self.edges]
        return other


def centers(entries: Sequence[Entry], widths: Mapping[Entry, float]) -> dict[Entry, float]:
    """The middle of each entry, with the root at 0, by the method of Reingold and Tilford.

    Entries come in depth-first order, and their widths include any space to be kept around them.
    """
    offsets: dict[Entry, float] = {}
    contours: dict[Entry, tuple[_Contour, _Contour]] = {}
    for entry in reversed(entries):
        left, right = contours.pop(entry.children[0]) if entry.children else (_Contour([]), _Contour([]))
        places = [0.0]
        for child in entry.children[1:]:
            near, far = contours.pop(child)
            facing = zip(reversed(right.edges), reversed(near.edges), strict=False)
            places.append(max(ours - theirs for ours, theirs in facing) + right.shift - near.shift)
            near.shift += places[-1]
            far.shift += places[-1]
            left = left.cover(near)
            right = far.cover(right)
        middle = places[-1] / 2
        offsets.update((child, place - middle) for child, place in zip(entry.children, places, strict=False))
        for contour, side in ((left, -1), (right, 1)):
            contour.shift -= middle
            contour.edges.append(side * widths[entry] / 2 - contour.shift)
        contours[entry] = left, right
    found: dict[Entry, float] = {}
    for entry in entries:
        found[entry] = 0.0 if entry.parent is None else found[entry.parent] + offsets[entry]
    return found
