"""Renumbers the levels and classes that trees name, when a model comes to know more of them."""

from typing import NamedTuple

from .._core import Model, align
from .._table import Schema


class ClassMap(NamedTuple):
    """Where a forest's classes go among a larger set of classes."""

    n_classes: list[int]
    """The new number of classes of each output."""
    channels: list[int]
    """The new index of each old class, with the classes of all outputs numbered in one sequence."""

    @property
    def adds_classes(self) -> bool:
        """Whether there are more classes than before."""
        return sum(self.n_classes) != len(self.channels)


def recoded(
    model: Model, old: Schema, new: Schema, n_jobs: int | None, classes: ClassMap | None = None
) -> Model:
    """Trees that predict from the codes of `new` what these do from those of `old`."""
    levels = {}
    for index in old.level_counts:
        old_column = old.columns[index]
        new_column = new.columns[index]
        if old_column != new_column and new_column.labels is not None and model.uses(index):
            old_codes = [old_column.codes.match(label) for label in new_column.labels]
            levels[index] = [
                (int(old_code), new_code)
                for new_code, old_code in enumerate(old_codes)
                if old_code is not None
            ]
    return align(model, levels, classes, n_jobs) if levels or classes else model
