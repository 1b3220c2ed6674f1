"""Every workload of the comparison, as data, by suite."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from .datasets import Generated, label, resolve

FORESTS = ("scikit-learn", "intelex", "YDF", "ranger")
SERVERS = (*FORESTS, "ONNX Runtime")
SKLEARN = ("scikit-learn",)


@dataclass(frozen=True)
class Workload:
    """One row of the comparison: a job of jobs.py, run by quickwood and by each of `peers`."""

    data: str | Generated
    trees: int = 0  # for boosting, rounds
    params: dict[str, Any] = field(default_factory=dict)  # in scikit-learn's names
    peers: tuple[str, ...] = FORESTS  # "engine", or "engine, variant"
    job: str = "fit and predict"
    model: str = "RandomForest"
    form: str = "array"  # a key of datasets.FORMS
    weighted: bool = False
    outputs: int = 1
    batch: int = 0  # rows in each call, for the jobs that do not take the whole test set
    threads: int = 2
    cpu: str = ""  # QUICKWOOD_CPU
    tuning: dict[str, Any] = field(default_factory=dict)  # a variant's settings, in its library's names
    limit: float = 10  # seconds for one timed call
    enough: float = 1  # seconds after which a timed call is not repeated

    @property
    def is_boosting(self) -> bool:
        return self.model.endswith("GradientBoosting")

    def title(self, folder: Path | None) -> str:
        """The row's name in the results: its data, and every setting that is not the default."""
        usual_jobs = ("fit and predict", "fit") if self.is_boosting else ("fit and predict",)
        parts = [
            self.model not in ("RandomForest", "HistGradientBoosting") and self.model,
            self.trees and f"{self.trees} {'rounds' if self.is_boosting else 'trees'}",
            self.job not in usual_jobs and self.job,
            self.batch and f"batch of {self.batch:,}",
            self.form != "array" and self.form,
            isinstance(self.data, Generated) and self.data.density < 1 and f"{self.data.density:.2%} dense",
            isinstance(self.data, Generated) and self.data.classes > 2 and f"{self.data.classes:,} classes",
            isinstance(self.data, Generated) and not self.data.classes and "regression",
            self.weighted and "weights",
            self.outputs > 1 and f"{self.outputs} outputs",
            self.threads == 1 and "1 thread",
            *(f"{name}={value}" for name, value in self.params.items()),
        ]
        return f"{label(resolve(self.data, folder))}: " + ", ".join(str(part) for part in parts if part)


W = Workload

VARIANTS = {
    "": lambda w: w,
    "1 thread": lambda w: replace(w, threads=1),
    "2 threads": lambda w: replace(w, threads=2),
    "8 threads": lambda w: replace(w, threads=8),
    "32 threads": lambda w: replace(w, threads=32),
    "text": lambda w: replace(w, form="frame"),
    "array": lambda w: replace(w, form="array"),
    "portable": lambda w: replace(w, cpu="portable"),
    "avx2": lambda w: replace(w, cpu="avx2"),
    "out-of-bag": lambda w: replace(w, params=w.params | {"oob_score": True}),
    "10× trees": lambda w: replace(w, trees=10 * w.trees, limit=10 * w.limit),
    "10× rows": lambda w: replace(w, data=replace(w.data, rows=10 * w.data.rows), limit=10 * w.limit),
    "2 workers": lambda w: replace(w, job="fit on dask"),
    "quantised": lambda w: replace(w, tuning={"use_quantized_grad": True}),
    "by column": lambda w: replace(w, tuning={"force_row_wise": False, "force_col_wise": True}),
    "quantised by column": lambda w: replace(
        w, tuning={"use_quantized_grad": True, "force_row_wise": False, "force_col_wise": True}
    ),
}


def own(*variants: str) -> tuple[str, ...]:
    """quickwood under other conditions, in the place of peers."""
    return tuple(f"quickwood, {variant}" for variant in variants)


NATIVE = ("scikit-learn", "YDF")
LATENCY = (*SERVERS, "scikit-learn, 1 thread", "ONNX Runtime, 1 thread")
PATHS = own("1 thread", "portable", "avx2")
CHAID = {"max_depth": 3, "min_samples_split": 100, "min_samples_leaf": 50}
LARGE, SMALL = (
    ("mnist", "covertype", "creditcard_fraud", "flights"),
    ("adult", "letter", "california_housing"),
)

FOREST_SUITES = {
    "headline": [
        *(W(data, 20, peers=SERVERS, limit=20) for data in LARGE),
        *(W(data, 100, peers=SERVERS, limit=20) for data in (*SMALL, "diamonds")),
    ],
    "tables": [
        W("adult", 50, form="frame", peers=(*NATIVE, *own("array"))),
        W("flights", 20, form="frame", peers=own("array")),
        W("flights", 2, form="frame", peers=(*NATIVE, *own("array"))),
        W("flights", 2, form="few-level frame", peers=NATIVE),
        W(Generated(100_000, 100_000, 2, density=0.0005), 2, peers=SKLEARN, limit=30),
    ],
    "wide": [
        W(Generated(200, 10, 2), 100),
        W("khan_srbct", 100),
        W(Generated(5_000_000, 28, 2), 2, limit=100),
        W(Generated(5_000, 20, 1_000), 2, limit=5),
        W("adult", 20, form="one-hot"),
        W(Generated(20_000, 5_000, 2, density=0.01), 10, peers=("scikit-learn", "intelex")),
        W("spambase", 500),
        W("adult", 50, {"max_depth": 8}),
        W("california_housing", 30, {"max_depth": 8}),
        W("adult", 50, {"min_samples_leaf": 10}),
        W("california_housing", 30, {"min_samples_leaf": 10}),
        *(W("higgs_7500", 30, {"max_features": count}) for count in (1, 14, 28)),
        W("adult", 50, weighted=True),
        W("adult", 50, form="missing values"),
        W("diamonds", 20, form="frame", peers=(*NATIVE, "ranger")),
        W("letter", 50, {"criterion": "entropy"}),
        W("adult", 50, {"criterion": "entropy"}),
        W("adult", 50, {"criterion": "gain_ratio"}, peers=()),
        W("california_housing", 20, {"criterion": "poisson"}),
        W("california_housing", 10, {"criterion": "absolute_error"}),
        W("letter", 50, model="ExtraTrees"),
        W("california_housing", 50, model="ExtraTrees"),
        W(Generated(30_000, 100, 5), 16, model="ExtraTrees"),
        W("adult", 30, model="ExtraTrees", weighted=True, peers=SKLEARN),
        W("adult", 30, {"max_leaf_nodes": 256}, peers=("scikit-learn", "intelex")),
        W("california_housing", 20, {"monotonic_cst": [0, 0, 0, 0, 0, 0, 0, 1, 0]}, peers=SKLEARN),
        W("california_housing", 20, outputs=3, peers=SKLEARN),
        W("adult", 30, outputs=3, peers=SKLEARN),
        W("creditcard_fraud", 100, {"class_sampling": "under"}, peers=("imbalanced-learn",)),
        *(W(data, model="DecisionTree", peers=SKLEARN, limit=30) for data in ("mnist", "covertype")),
        W("california_housing", model="DecisionTree", job="pruning path", peers=SKLEARN),
        W("spambase", model="DecisionTree", job="cross-validated pruning", peers=SKLEARN),
        W("sonar", 50, job="grid search", peers=("scikit-learn", "intelex")),
        *(W(data, 100, job="serve", batch=1, peers=LATENCY) for data in ("letter", "telco_churn")),
        W("letter", 100, job="serve", batch=100, peers=SERVERS),
        W("segment", 20, job="serve", batch=1_000_000, peers=SERVERS, limit=5),
        *(
            W(
                "telco_churn",
                100,
                job="serve",
                batch=rows,
                form="frame",
                peers=(*NATIVE, "scikit-learn, 1 thread"),
            )
            for rows in (1, 100)
        ),
        W("telco_churn", 20, job="serve", batch=1_000_000, form="frame", peers=NATIVE),
    ],
    "scaling": [
        *(W(data, 100, peers=PATHS) for data in ("adult", "diamonds")),
        *(W(data, 10, peers=PATHS) for data in ("mnist", "covertype")),
        *(W(Generated(50_000, 20, classes), 8, peers=own("10× rows", "10× trees")) for classes in (2, 0)),
    ],
    "explain": [
        *(
            W(data, trees, job="fit", peers=own("out-of-bag"))
            for data, trees in (("mnist", 10), ("diamonds", 100))
        ),
        W("california_housing", 20, job="SHAP", batch=40, peers=("shap", "shapiq")),
        W(Generated(2_000, 200), 20, {"max_features": 14}, job="SHAP", batch=200, peers=("shap", "shapiq")),
        W("diamonds", 20, job="permutation importance", peers=("ranger",)),
        W(Generated(4_000, 500, 2), 50, job="permutation importance", peers=("ranger",)),
        W("diamonds", 30, job="quantiles", peers=("quantile-forest",)),
        W(Generated(4_000, 500), 30, {"max_features": 22}, job="quantiles", peers=("quantile-forest",)),
    ],
    "shipping": [
        *(W(data, 100, job="save and load", peers=NATIVE) for data in SMALL),
        W("telco_churn", 100, job="ONNX export", peers=("skl2onnx",), limit=20),
    ],
    "dask": [
        W("covertype", 200, job="fit", peers=own("2 workers"), limit=120),
        W(Generated(100_000, 28, 2), 4, {"max_depth": 8}, job="fit beyond memory", peers=(), limit=120),
    ],
    "classic": [
        W("adult", model="C45", job="fit", form="frame", peers=("Weka",)),
        W("diamonds", model="M5", job="fit", form="frame", peers=("Weka",), limit=20),
        *(W(d, 0, CHAID, ("CHAID",), "fit", "CHAID", "decile frame") for d in ("adult", "diamonds")),
        *(
            W("adult", model=m, job="fit", form="frame", peers=("one CART tree",))
            for m in ("QUEST", "CRUISE")
        ),
    ],
    "holdout": [
        W(data, 100) for data in ("spambase", "higgs_7500", "bike_sharing", "segment", "telco_churn")
    ],
}

BOOSTERS = ("LightGBM", "LightGBM, quantised", "XGBoost", "scikit-learn", "bonsai-gbt", "CatBoost")
BY_COLUMN = (*BOOSTERS, "LightGBM, by column", "LightGBM, quantised by column")
# LightGBM spends half a minute on setting up for the sparse table, so each layout is run only once.
ON_SPARSE = tuple(name.replace("quantised", "quantised by column") for name in BOOSTERS)
# Shown in the tables, but never taken as the best peer: its symmetric trees are another kind of model.
UNCOUNTED = ("CatBoost",)

# Datasets, and the rounds on each.
ROUNDS = {
    "telco_churn": 200,
    "california_housing": 200,
    "adult": 200,
    "diamonds": 200,
    "letter": 30,
    "creditcard_fraud": 100,
    "flights": 200,
    "covertype": 20,
    "mnist": 5,
}
HOLDOUT_ROUNDS = {"bank_marketing": 200, "kc_houses": 200, "spambase": 200, "higgs_7500": 100, "splice": 50}
LOSSES = (
    {"loss": "absolute_error"},
    {"loss": "quantile", "quantile": 0.9},
    {"loss": "huber", "quantile": 0.9},
    {"loss": "poisson"},
    {"loss": "gamma"},
    {"loss": "tweedie"},
    {"loss": "callable"},
)

Hist = partial(Workload, model="HistGradientBoosting", job="fit", peers=BOOSTERS, enough=0.5)
Exact = partial(Hist, model="GradientBoosting", peers=(*SKLEARN, *own("1 thread")), limit=20)
Loss = partial(Hist, job="test loss", peers=("LightGBM",))

BOOSTING_SUITES = {
    "boosting": [
        Hist(
            data,
            rounds,
            job="fit and predict",
            peers=(*BOOSTERS, "daal4py", "YDF", *own("avx2", "portable")),
            limit=15,
            enough=1,
        )
        for data, rounds in ROUNDS.items()
    ],
    "boosting_loss": [Loss(data, rounds) for data, rounds in ROUNDS.items()],
    "boosting_holdout": [
        job(data, rounds) for job in (Hist, Loss) for data, rounds in HOLDOUT_ROUNDS.items()
    ],
    "boosting_large": [
        Hist(Generated(10_000_000, 28, 2), 20, peers=(*BOOSTERS, "LightGBM, by column"), limit=40),
        Hist(Generated(2_000, 5_000, 2), 10, peers=BY_COLUMN),
        Hist(Generated(100_000, 50_000, 2, density=0.001), 10, peers=ON_SPARSE, limit=40),
    ],
    "boosting_options": [
        *(
            Hist(data, rounds, form="category frame", peers=(*BOOSTERS, *own("text")))
            for data, rounds in (("adult", 200), ("bank_marketing", 100), ("flights", 50))
        ),
        *(Hist(data, 100, weighted=True) for data in ("adult", "diamonds")),
        *(Hist("diamonds", 100, loss) for loss in LOSSES),
        Hist("flights", 50, {"subsample": 0.5}),
        Hist("higgs_7500", 100, {"max_features": 0.5}),
        Hist("adult", 100, {"subsample": 0.8, "max_features": 0.5}),
    ],
    "boosting_row": [
        Hist(data, rounds, job="serve", batch=1, peers=("ONNX Runtime", "ONNX Runtime, 1 thread"))
        for data, rounds in ROUNDS.items()
    ],
    "boosting_shap": [
        Hist(data, ROUNDS[data], job="SHAP", batch=1_000, peers=("LightGBM", "XGBoost", "shap"))
        for data in ("telco_churn", "california_housing", "adult", "letter", "creditcard_fraud")
    ],
    "boosting_exact": [
        *(Exact(data, 100) for data in ("california_housing", "adult", "higgs_7500")),
        Exact("letter", 10),
        Exact("diamonds", 50, {"max_depth": 6}),
        Exact("california_housing", 100, {"loss": "huber", "subsample": 0.5}),
        Exact("spambase", 100, {"loss": "exponential"}),
    ],
    "boosting_threads": [
        *(
            Hist(data, rounds, threads=1, peers=own("2 threads", "8 threads", "32 threads"))
            for data, rounds in (("adult", 200), ("flights", 100))
        ),
        *(
            Hist(data, rounds, job="parallel grid search", threads=1, peers=own("2 threads", "8 threads"))
            for data, rounds in (("adult", 200), ("flights", 30))
        ),
    ],
    "boosting_scaling": [
        Hist(Generated(100_000, 28, classes), 50, peers=own("10× rows", "10× trees")) for classes in (2, 0)
    ],
}

SUITES = FOREST_SUITES | BOOSTING_SUITES
