"""Renumbers the levels and classes that trees name, when a forest comes to know more of them."""

from .._core import Model, align
from .._table import Schema

Classes = tuple[list[int], list[int]]
"""The new number of classes of each output, and the new channel of each old one."""


def recoded(
    model: Model, old: Schema, new: Schema, n_jobs: int | None, classes: Classes | None = None
) -> Model:
    """Trees that predict from the codes of `new` what these do from those of `old`."""
    levels = {}
    for index in old.level_counts:
        was, now = old.columns[index], new.columns[index]
        if was != now and now.labels is not None and model.uses(index):
            codes = enumerate(map(was.codes.match, now.labels))
            levels[index] = [(int(code), place) for place, code in codes if code is not None]
    return align(model, levels, classes, n_jobs) if levels or classes else model
