"""Reads or generates each data set, splits it, and caches every form that the engines take."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Generated:
    """The shape of a generated set. No classes means regression; `text` columns hold labels."""

    rows: int
    columns: int
    classes: int = 0
    text: int = 0
    density: float = 1.0

    def __str__(self) -> str:
        return f"generated {self.rows:,} × {self.columns:,}"


# The public sets, each with the generated set that takes its place when no folder is given.
PUBLIC = {
    "mnist": Generated(10_000, 784, 10),
    "covertype": Generated(100_000, 54, 7),
    "creditcard_fraud": Generated(100_000, 30, 2),
    "flights": Generated(100_000, 18, text=5),
    "adult": Generated(40_000, 14, 2, text=8),
    "letter": Generated(16_000, 16, 26),
    "california_housing": Generated(16_000, 9, text=1),
    "diamonds": Generated(40_000, 9, text=3),
    "khan_srbct": Generated(66, 2_308, 4),
    "sonar": Generated(160, 60, 2),
    "spambase": Generated(3_600, 57, 2),
    "higgs_7500": Generated(6_000, 28, 2),
    "bike_sharing": Generated(14_000, 12),
    "segment": Generated(1_800, 19, 7),
    "telco_churn": Generated(5_600, 19, 2, text=15),
    "bank_marketing": Generated(36_000, 15, 2, text=9),
    "kc_houses": Generated(17_000, 18, text=1),
    "splice": Generated(2_500, 60, 3, text=60),
}


@dataclass
class Split:
    """Training and test rows. Classes are coded from 0; `classes` is 0 for regression."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    classes: int


def resolve(data: str | Generated, folder: Path | None) -> Path | Generated:
    """The file or the generated set that a workload's data stands for."""
    if isinstance(data, Generated):
        return data
    return folder / f"{data}.parquet" if folder else PUBLIC[data]


def label(source: Path | Generated) -> str:
    """The name under which results appear: a generated set never carries a public set's name."""
    return source.stem if isinstance(source, Path) else str(source)


def prepare(source: Path | Generated, form: str, scratch: Path) -> Path:
    """The cache file of one form of a set, written on first use."""
    stamp = (source.resolve(), source.stat().st_mtime_ns) if isinstance(source, Path) else source
    digest = hashlib.sha256(repr(stamp).encode() + Path(__file__).read_bytes()).hexdigest()[:12]
    path = scratch / f"{digest}-{form}.joblib"
    if not path.exists():
        X, y, classes, rows = read(source) if isinstance(source, Path) else generate(source)
        X = X if sparse.issparse(X) else FORMS[form](X)
        split = Split(X[:rows], y[:rows], X[rows:], y[rows:], classes)
        joblib.dump(split, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return path


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray, int, int]:
    """Shuffled features and targets, the class count, and the number of training rows."""
    frame = pd.read_parquet(path).dropna(subset="target").sample(frac=1, random_state=0, ignore_index=True)
    target, rows = frame.pop("target"), len(frame) * 4 // 5
    if not PUBLIC[path.stem].classes:
        return frame, target.to_numpy(np.float64), 0, rows
    codes, levels = pd.factorize(target, sort=True)
    return frame, codes, len(levels), rows


def generate(shape: Generated, seed: int = 0) -> tuple[Any, np.ndarray, int, int]:
    """As `read`, for a noisy nonlinear target. Classes are the target's equal-frequency bands."""
    rng = np.random.default_rng(seed)
    size = (shape.rows + min(shape.rows // 4, 100_000), shape.columns)
    if shape.density < 1:
        X = sparse.random_array(size, density=shape.density, format="csr", dtype=np.float32, rng=rng)
        signal = X @ rng.standard_normal(shape.columns)
    else:
        values = rng.standard_normal(size, dtype=np.float32)
        signal = (
            values[:, :8] @ (1 / np.arange(1, 9)) + values[:, 0] * values[:, 1] + np.sin(2 * values[:, 2])
        )
        X = pd.DataFrame(values, copy=False).add_prefix("x")
        for name in X.columns[: shape.text]:
            X[name] = "level " + pd.Series(rng.permutation(12)[pd.qcut(X[name], 12, labels=False)]).astype(
                str
            )
    y = signal + 0.3 * rng.standard_normal(size[0])
    return X, pd.qcut(y, shape.classes, labels=False) if shape.classes else y, shape.classes, shape.rows


def text_columns(frame: pd.DataFrame) -> list[str]:
    """The names of the columns that are not numeric."""
    return list(frame.select_dtypes(exclude=["number", "bool"]))


def as_array(frame: pd.DataFrame) -> np.ndarray:
    """Row-major float32, with text as ordinal codes and missing numbers filled by the median."""
    frame = frame.assign(**{name: pd.factorize(frame[name], sort=True)[0] for name in text_columns(frame)})
    frame = frame.fillna(frame.loc[:, frame.isna().any()].median())
    return np.ascontiguousarray(frame.to_numpy(np.float32))


def with_missing_values(frame: pd.DataFrame) -> np.ndarray:
    """The array, with a tenth of its cells missing at random."""
    return np.where(np.random.default_rng(0).random(frame.shape) < 0.1, np.float32("nan"), as_array(frame))


def few_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame without the text columns that pass scikit-learn's limit of 255 levels."""
    return frame.drop(columns=[name for name in text_columns(frame) if frame[name].nunique() > 255])


def deciles(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with numbers replaced by their decile, since the CHAID package does no binning."""
    numeric = frame.select_dtypes("number")
    return frame.assign(
        **{name: pd.qcut(frame[name], 10, labels=False, duplicates="drop") for name in numeric}
    )


FORMS = {
    "array": as_array,
    "missing values": with_missing_values,
    "one-hot": lambda frame: as_array(pd.get_dummies(frame)),
    "frame": lambda frame: frame,
    "category frame": lambda frame: frame.astype(dict.fromkeys(text_columns(frame), "category")),
    "few-level frame": few_levels,
    "decile frame": deciles,
}
