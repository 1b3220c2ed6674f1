"""Files of each format version go on loading, and give the answers that they gave when they were saved."""

import json

import numpy as np
import pytest
from model_samples import FOLDER, answers

import quickwood as qw

EXPECTED = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1(name):
    found = answers(qw.load(FOLDER / f"{name}.qw"))
    for question, expected in EXPECTED[name].items():
        if question.startswith("predict"):
            assert found[question] == expected
        else:
            np.testing.assert_allclose(found[question], expected, rtol=1e-12, atol=1e-15)
