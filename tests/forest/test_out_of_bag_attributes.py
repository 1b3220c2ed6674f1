"""A forest that lacks an out-of-bag attribute says how to get it."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import quickwood as qw

X = np.arange(40.0)[:, None]
Y = np.arange(40) // 20


@pytest.mark.parametrize(
    ("forest_class", "name"),
    [
        (qw.RandomForestClassifier, "oob_report_"),
        (qw.RandomForestClassifier, "oob_decision_function_"),
        (qw.RandomForestRegressor, "oob_score_"),
        (qw.RandomForestRegressor, "oob_prediction_"),
    ],
)
def test_the_advice_brings_the_attribute(forest_class, name):
    forest = forest_class(50, random_state=0)
    with pytest.raises(NotFittedError, match="Fit it with oob_score=True"):
        getattr(forest, name)
    with pytest.raises(AttributeError, match=rf"{name}.*set_params\(oob_score=True\)"):
        getattr(forest.fit(X, Y), name)
    assert hasattr(forest.set_params(oob_score=True).fit(X, Y), name)

    forest.estimators_.pop()
    with pytest.raises(AttributeError, match="an edit of estimators_"):
        getattr(forest, name)


def test_extra_trees_are_also_told_to_bootstrap():
    with pytest.raises(AttributeError, match="oob_score=True, bootstrap=True"):
        _ = qw.ExtraTreesClassifier(2).fit(X, Y).oob_report_
