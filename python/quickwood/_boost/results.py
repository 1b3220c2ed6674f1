"""What a fitted booster offers besides predictions."""

from .._file import SavesToFile
from .fitted import Boosted


class BoostingResults(SavesToFile, Boosted):
    """Gives a booster `save`."""
