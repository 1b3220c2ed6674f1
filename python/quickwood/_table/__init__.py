"""Turns tables, labels and weights, as users have them, into the arrays that the Rust core takes."""

from .column import Column
from .encoding import Use
from .learning import learn, learn_more
from .matrix import Matrix
from .schema import Schema
from .targets import read_groups, read_labels, read_numbers, read_weights

__all__ = [
    "Column",
    "Matrix",
    "Schema",
    "Use",
    "learn",
    "learn_more",
    "read_groups",
    "read_labels",
    "read_numbers",
    "read_weights",
]
