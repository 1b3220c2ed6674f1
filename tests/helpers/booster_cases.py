"""A table with a missing value and a category, and a small booster for each link and shape of output."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import is_classifier

import quickwood as qw

N_ROWS = 400
_rng = np.random.default_rng(0)
_size, _rate = _rng.normal(size=(2, N_ROWS)).round(2)
_town = _rng.integers(5, size=N_ROWS)
X = pd.DataFrame(
    {
        "size": np.where(_rng.random(N_ROWS) < 0.1, np.nan, _size),
        "rate": _rate,
        "town": np.array(["Ayr", "Bath", "Cork", "Deal", "Ely"])[_town],
        "noise": _rng.normal(size=N_ROWS).round(2),
    }
)
NUMERIC = X.assign(town=_town.astype(float))
NUMBERS = _size + _size * _rate + 2 * (_town % 2) + _rng.normal(size=N_ROWS) / 2
COUNTS = _rng.poisson(np.exp(NUMBERS / 3)).astype(float)
TWO = np.where(NUMBERS > 1, "yes", "no")
THREE = np.array(["a", "b", "c"])[np.digitize(NUMBERS, [0, 1.5])]
WEIGHTS = _rng.uniform(0.2, 3, N_ROWS) * (_rng.random(N_ROWS) < 0.9)

HC, HR = qw.HistGradientBoostingClassifier, qw.HistGradientBoostingRegressor
GC, GR = qw.GradientBoostingClassifier, qw.GradientBoostingRegressor


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


# Name: the class, its options and y.
CASES = {
    "numbers": (HR, {}, NUMBERS),
    "stopped early": (HR, {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.07}, NUMBERS),
    "poisson": (HR, {"loss": "poisson"}, COUNTS),
    "callable": (HR, {"loss": squared_error}, NUMBERS),
    "two outputs": (HR, {}, np.c_[NUMBERS, COUNTS]),
    "quantiles": (HR, {"loss": "quantile", "quantile": [0.45, 0.5, 0.55]}, NUMBERS),
    "two classes": (HC, {"subsample": 0.7}, TWO),
    "three classes": (HC, {}, THREE),
    "one class": (HC, {}, np.full(N_ROWS, "only")),
    "exact numbers": (GR, {"loss": "huber", "subsample": 0.7}, NUMBERS),
    "exact two classes": (GC, {}, TWO),
    "exact three classes": (GC, {"n_iter_no_change": 20}, THREE),
    "exponential": (GC, {"loss": "exponential"}, TWO),
}


def rounds_parameter(cls):
    return "max_iter" if cls in (HC, HR) else "n_estimators"


def fit(name, table=X, weights=WEIGHTS, n_rounds=8, **options):
    cls, own_options, y = CASES[name]
    shared = {rounds_parameter(cls): n_rounds, "max_depth": 3, "learning_rate": 0.3, "random_state": 0}
    return cls(**{**shared, **own_options, **options}).fit(table, y, weights)


booster = cache(fit)


def raw_scores(model, rows):
    """What SHAP values add up to, from the public methods. Quantiles are sorted."""
    if is_classifier(model):
        decisions = model.decision_function(rows)
        if model.n_classes_ == 2:
            log_odds = logit(model.predict_proba(rows)[:, 1])
            assert np.allclose(decisions, log_odds / 2 if model.loss == "exponential" else log_odds)
        return decisions
    return np.log(model.predict(rows)) if model.loss == "poisson" else model.predict(rows)
