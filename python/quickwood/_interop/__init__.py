"""Lets other libraries read a fitted tree, forest or booster, and converts it to their formats."""

from .mixins import ConvertsToScikitLearn, ExportsOnnx
from .scikit_learn import counts_as_scikit_learn

__all__ = ["ConvertsToScikitLearn", "ExportsOnnx", "counts_as_scikit_learn"]
