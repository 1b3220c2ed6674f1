"""Test errors on public data, against published figures."""

import numpy as np
import pytest
from public_data import external
from sklearn.model_selection import RepeatedKFold, ShuffleSplit

import quickwood as qw

# Breiman, "Random Forests" (2001), table 2, column "Selection": the test error in per cent.
BREIMAN = {
    "glass": 20.6,
    "pima_diabetes": 24.2,
    "sonar": 15.9,
    "ionosphere": 7.1,
    "german_credit": 24.4,
    "segment": 2.1,
    "ecoli": 12.8,
    "votes": 4.1,
}


def breimans_error(table, splits):
    """His protocol: of two forests, which search 1 and log2(p) + 1 features, keep the better out of bag."""
    X, y = table.drop(columns="target"), table["target"]
    errors = []
    for seed, (train, test) in enumerate(splits):
        forests = [
            qw.RandomForestClassifier(max_features=count, oob_score=True, random_state=seed)
            for count in (1, X.shape[1].bit_length())
        ]
        for forest in forests:
            forest.fit(X.iloc[train], y.iloc[train])
        best = max(forests, key=lambda forest: forest.oob_score_)
        errors.append(1 - best.score(X.iloc[test], y.iloc[test]))
    return 100 * np.mean(errors)


@pytest.mark.parametrize("name", [external(name) if name == "votes" else name for name in BREIMAN])
def test_breimans_table(real_data, name):
    """He held out a random tenth 100 times. Ten folds hold out tenths too, and test every row sooner."""
    table = real_data(name)
    # Small tables are folded again, until about 1,000 predictions have been tested.
    folds = RepeatedKFold(n_splits=10, n_repeats=max(1, 1000 // len(table)), random_state=0)
    error = breimans_error(table, folds.split(table))
    print(f"{name}: {error:.1f}% against {BREIMAN[name]}%")
    assert error == pytest.approx(BREIMAN[name], abs=3)


def test_breimans_error_on_letters(real_data):
    """For this larger table he used one split, of 15,000 and 5,000 rows, and reports 3.5%."""
    table = real_data("letter")
    error = breimans_error(table, ShuffleSplit(1, test_size=5000, random_state=0).split(table))
    print(f"letter: {error:.1f}% against 3.5%")
    assert error == pytest.approx(3.5, abs=1.5)


@pytest.mark.external_data
def test_mnist(real_data):
    frame = real_data("mnist")
    y, X = frame.pop("target").to_numpy(), frame.to_numpy()
    forest = qw.RandomForestClassifier(random_state=0).fit(X[:60_000], y[:60_000])
    assert 1 - forest.score(X[60_000:], y[60_000:]) <= 0.033
