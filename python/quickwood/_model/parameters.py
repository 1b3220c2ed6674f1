"""Declares each parameter of an estimator once: its default, its valid values and its description.

An estimator is a dataclass, and a parameter is one of its fields:

    max_depth: int | None = parameter(
        None, accepts=(integers(1), NONE), type="int or None", doc="The maximum depth of a tree."
    )

The constructor, the checks in `fit` and the docstring all follow from that. A subclass that only changes the
default writes `max_depth: int | None = 3`, and inherits the rest.
"""

import dataclasses
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .checks import NONE, Constraint, floats, integers, is_int, one_of


class Parameter(NamedTuple):
    """What is declared about a parameter, apart from its name and default."""

    accepts: tuple[Constraint, ...]
    """Empty if the value is checked where it is used."""
    type: str
    doc: str

    def field(self, default: Any) -> Any:
        """A dataclass field for this parameter."""
        return dataclasses.field(default=default, metadata={"parameter": self})


def parameter(default: Any, *, accepts: tuple[Constraint, ...], type: str, doc: str) -> Any:
    """A dataclass field that declares a parameter. `type` and `doc` go into the docstring."""
    return Parameter(accepts, type, doc).field(default)


@lru_cache
def parameters_of(estimator_class: type) -> Mapping[str, Parameter]:
    """The declared parameters of a class and its bases. A subclass's declaration replaces its base's."""
    declared = {}
    for base in reversed(estimator_class.__mro__):
        for name, field in vars(base).get("__dataclass_fields__", {}).items():
            if "parameter" in field.metadata:
                declared[name] = field.metadata["parameter"]
    return declared


def count_rows(size: float, n_rows: int) -> int:
    """A parameter such as `min_samples_leaf` as a number of rows. A float is a fraction of `n_rows`."""
    return int(size) if is_int(size) else math.ceil(size * n_rows)


# The parameters that several families of estimators share.

MAX_DEPTH = Parameter(
    accepts=(integers(1), NONE),
    type="int or None",
    doc="The maximum number of splits on a path from the root to a leaf. None sets no limit.",
)
MIN_SAMPLES_SPLIT = Parameter(
    accepts=(integers(2), floats(0.0, 1.0, closed="right", or_int=False)),
    type="int or float",
    doc="The minimum number of rows that a node needs to be split. A float is a fraction of all rows.",
)
MIN_SAMPLES_LEAF = Parameter(
    accepts=(integers(1), floats(0.0, 1.0, closed="neither", or_int=False)),
    type="int or float",
    doc="The minimum number of rows in a leaf. A float is a fraction of all rows.",
)
SPLITTER = Parameter(
    accepts=(one_of("best", "random"),),
    type='{"best", "random"}',
    doc='"best" searches each feature for its best split. "random" tries one random split for each '
    "feature, and takes the best of those.",
)
CATEGORICAL_FEATURES = Parameter(
    accepts=(),
    type='"from_dtype", list of names, indices or bools, or None',
    doc="The columns to treat as unordered categories. By default these are the category, enum and text "
    "columns. A list adds other columns, such as integer codes, and None allows no categories.",
)
UNSEEN = Parameter(
    accepts=(one_of("warn", "error", "ignore"),),
    type='{"warn", "error", "ignore"}',
    doc='What prediction does with a category level that did not occur in training. "warn" treats it as a '
    "missing value, and warns if a column has far more such levels than its training counts predict. "
    '"error" raises ValueError. "ignore" treats it as missing and never warns.',
)
BINNING = Parameter(
    accepts=(one_of("quantile", "uniform", "kmeans"),),
    type='{"quantile", "uniform", "kmeans"}',
    doc="How the `max_bins` bins are placed: with equal numbers of rows, with equal widths, or by k-means.",
)
N_JOBS = Parameter(
    accepts=(NONE, Constraint("an int other than 0", lambda value: is_int(value) and 0 < abs(value) < 2**63)),
    type="int or None",
    doc="The number of threads. None uses every available core, up to `OMP_NUM_THREADS`. Results never "
    "depend on it.",
)
RANDOM_STATE = Parameter(
    accepts=(
        NONE,
        integers(0, 2**32 - 1),
        Constraint(
            "a NumPy RandomState or Generator",
            lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
        ),
    ),
    type="int, RandomState, Generator or None",
    doc="Seeds every random choice, including how ties are broken. Pass an int for a repeatable fit.",
)
