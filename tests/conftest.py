"""Fixtures that several test files share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


class RealData:
    """The public data sets, as Parquet files in one folder."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, name):
        return pd.read_parquet(self.folder / f"{name}.parquet")


@pytest.fixture(autouse=True)
def seeded():
    """Estimators with no `random_state` draw from NumPy's global generator, so tests are repeatable."""
    np.random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    if "QUICKWOOD_DATA" not in os.environ:
        pytest.skip("set QUICKWOOD_DATA to the folder of public data sets")
    return RealData(os.environ["QUICKWOOD_DATA"])


@pytest.fixture
def plt():
    """pyplot without a window, whose figures are closed afterwards."""
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    yield plt
    plt.close("all")
