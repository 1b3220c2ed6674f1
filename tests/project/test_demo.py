"""The example data, and the demo that runs on it."""

import re
import subprocess
import sys

import numpy as np
import pytest

import quickwood as qw
from quickwood.datasets import load_churn


def test_churn_is_the_published_table():
    churn = load_churn()
    assert churn.data.shape == (5000,)
    assert list(churn.data.dtype.names) == churn.feature_names
    assert len(churn.feature_names) == 19
    assert churn.data[0].tolist()[:7] == ("KS", 128, "area_code_415", "no", "yes", 25, 265.1)
    assert np.count_nonzero(churn.target == "yes") == 707


@pytest.mark.external_data
def test_churn_equals_its_source(real_data):
    X, y = load_churn(return_X_y=True, as_frame=True)
    assert X.assign(target=y).to_dict("list") == real_data("mlc_churn").to_dict("list")


def test_the_frame_and_the_array_give_one_model():
    shares = []
    for as_frame in (False, True):
        X, y = load_churn(return_X_y=True, as_frame=as_frame)
        shares.append(qw.RandomForestClassifier(3, random_state=0).fit(X, y).predict_proba(X))
    np.testing.assert_array_equal(*shares)


def test_demo_needs_no_optional_package():
    script = """
import runpy, sys
class Absent:
    def find_spec(name, *_):
        if name in ("pandas", "polars", "pyarrow", "matplotlib", "onnx", "dask"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
runpy.run_module("quickwood.demo", run_name="__main__")
"""
    screen = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    for score in ("Out-of-bag", "Test"):
        assert float(re.search(rf"{score} accuracy +([\d.]+)%", screen)[1]) > 93
    assert "number_customer_service_calls" in screen
    assert re.search(r"Fitted 500 trees .* ms", screen)
