"""Example data that ships with the package."""

import gzip
from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

__all__ = ["load_churn"]


def load_churn(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """5,000 customers of a telephone company, with 19 columns (4 of them text) and whether each left.

    The target is "yes" for the 707 who left and "no" for the rest. This is `mlc_churn`: artificial data from
    the MLC++ library, as published in the R package modeldata under the MIT licence.

    Parameters
    ----------
    return_X_y : bool, default=False
        Give `(data, target)` instead of a Bunch with `data`, `target` and `feature_names`.

    as_frame : bool, default=False
        Give a pandas DataFrame and Series. Otherwise `data` is a NumPy structured array, with one record for
        each customer, which quickwood's estimators take as they do a frame.
    """
    lines = gzip.decompress((files(__name__) / "mlc_churn.csv.gz").read_bytes()).decode().splitlines()
    table = np.genfromtxt(lines, delimiter=",", names=True, dtype=None)
    *names, outcome = table.dtype.names or ()
    data: Any = table[names]
    target: Any = table[outcome].copy()
    if as_frame:
        import pandas as pd

        data = pd.DataFrame(data)
        target = pd.Series(target, name=outcome)
    return (data, target) if return_X_y else Bunch(data=data, target=target, feature_names=names)
