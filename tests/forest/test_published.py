"""Test errors on public data, against published figures."""

import numpy as np
import pytest
from sklearn.model_selection import ShuffleSplit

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
    "letter": 3.5,
}


def test_mnist(real_data):
    frame = real_data("mnist")
    y, X = frame.pop("target").to_numpy(), frame.to_numpy()
    forest = qw.RandomForestClassifier(random_state=0).fit(X[:60_000], y[:60_000])
    assert 1 - forest.score(X[60_000:], y[60_000:]) <= 0.033


@pytest.mark.parametrize("name", BREIMAN)
def test_breimans_table(real_data, name):
    """His protocol: of two forests, which search 1 and log2(p) + 1 features, keep the better out of bag."""
    X = real_data(name)
    y, errors = X.pop("target"), []
    splits = ShuffleSplit(100, test_size=0.1, random_state=0).split(X)
    for seed, (train, test) in enumerate(
        [(range(15_000), range(15_000, 20_000))] if name == "letter" else splits
    ):
        forests = [
            qw.RandomForestClassifier(max_features=count, oob_score=True, random_state=seed).fit(
                X.iloc[train], y.iloc[train]
            )
            for count in (1, X.shape[1].bit_length())
        ]
        errors.append(
            1 - max(forests, key=lambda forest: forest.oob_score_).score(X.iloc[test], y.iloc[test])
        )
    print(f"{name}: {100 * np.mean(errors):.1f}% against {BREIMAN[name]}%")
    assert 100 * np.mean(errors) == pytest.approx(BREIMAN[name], abs=3)
