"""Files of each format version go on loading, and give the answers that they gave when they were saved."""

import io
import json
import pickle

import numpy as np
import pytest
from model_samples import FOLDER, answers
from sklearn.base import clone

import quickwood as qw

EXPECTED = json.loads((FOLDER / "answers.json").read_text())


def from_file(name):
    return qw.load(FOLDER / f"{name}.qw")


def from_pickle(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def saved_again(name):
    file = io.BytesIO()
    from_file(name).save(file)
    return qw.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("load", [from_file, from_pickle, saved_again])
def test_version_1(name, load):
    model = load(name)
    assert repr(clone(model)) == repr(model)
    found = answers(model)
    for question, expected in EXPECTED[name].items():
        if question.startswith("predict"):
            assert found[question] == expected
        else:
            np.testing.assert_allclose(found[question], expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("load", [from_file, from_pickle])
def test_a_version_1_report_is_whole(load):
    forest = load("forest_classifier")
    confusion = forest.oob_report_.confusion_matrix
    assert np.trace(confusion) / confusion.sum() == pytest.approx(1 - forest.oob_report_.curve[-1])
    assert "middle" in str(forest.oob_report_)
