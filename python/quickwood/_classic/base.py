"""What the estimators of these families share: the course of a fit, prediction, and the tree's measures."""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from .._core import Multiway
from .._explain.pruning import PruningTable
from .._file import SavesToFile
from .._model.checks import BOOL, N_JOBS, NONE, UNSEEN, Rules, is_int, real, whole
from .._model.problem import Problem, learn_afresh
from .._model.scores import ScoresClasses, ScoresNumbers
from .._show import Description, ShowsTree
from .nodes import Nodes, describe


@dataclass(kw_only=True, eq=False, repr=False)
class MultiwayTree(ShowsTree, SavesToFile):
    """One tree, whose nodes may have any number of children."""

    max_depth: int | None = None
    min_samples_split: float = 2
    categorical_features: Any = "from_dtype"
    unseen: str = "warn"
    frequency_weights: bool = False
    n_jobs: int | None = None

    _rules: ClassVar[Rules] = {
        "max_depth": (whole(1), NONE),
        "min_samples_split": (whole(2), real("(", 0.0, 1.0, "]", or_int=False)),
        "unseen": UNSEEN,
        "frequency_weights": (BOOL,),
        "n_jobs": N_JOBS,
    }
    _shows_p: ClassVar[bool] = False

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        """The core's name for the family, and the options that it needs beyond the parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree on a table X and one column of labels or numbers, y.

        Weights are scaled to a mean of 1 first, unless `frequency_weights=True` says that they count rows.
        """
        self._check_params()
        owner, has_classes = type(self).__name__, isinstance(self, ClassifierMixin)
        if sparse.issparse(X):
            raise TypeError(f"{owner} cannot be fitted on a sparse matrix. Pass X.toarray().")
        learn_table = partial(learn_afresh, self.categorical_features)
        problem = Problem.read(
            X, y, sample_weight, owner=owner, has_classes=has_classes, learn_table=learn_table
        )
        if problem.n_outputs == 1 and len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        if problem.weights is not None and not self.frequency_weights:
            shares = problem.weights / problem.weights.max()
            problem.weights = shares * (np.count_nonzero(shares) / math.fsum(shares))  # in any order of rows
        family, options = self._plan(problem)
        options = {**vars(self), **options, "min_split": count_rows(self.min_samples_split, problem)}
        model, alpha, rows = Multiway.fit(problem.rank(None, [], self.n_jobs), family, options, self.n_jobs)
        state = {"ccp_alpha_": alpha, "pruning_table_": PruningTable.from_rows(rows, alpha)} if rows else {}
        self._adopt(
            problem.schema.with_notes(rarities=problem.rarities), problem.labels, 1, _model=model, **state
        )
        return self

    def _fitted_model(self) -> Multiway:
        self._fitted_schema()
        model: Multiway = vars(self)["_model"]
        return model

    def _describe(self) -> Description:
        return describe(self._fitted_model(), shows_p=self._shows_p)

    @property
    def nodes_(self) -> Nodes:
        """The nodes, depth first from the root, with their splits, tests and equations."""
        return Nodes(self._fitted_model())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in training entropy or variance; in M5, before pruning."""
        return self._fitted_model().feature_importances()

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._fitted_model().size(0)[0]

    def get_depth(self) -> int:
        """The most splits on a path from the root."""
        return self._fitted_model().size(0)[1]

    def apply(self, X: Any) -> np.ndarray:
        """Where in `nodes_` each row ends. In C4.5, a gap follows the heaviest branch."""
        return self._fitted_model().apply(self._encode(X), self.n_jobs).astype(np.intp)


def count_rows(size: float, problem: Problem) -> int:
    """A number of rows, given as such or as a share of them."""
    total = len(problem.y) if problem.weights is None else problem.weights.sum()
    return int(size) if is_int(size) else math.ceil(size * round(total))


class Classifier(ScoresClasses, MultiwayTree):
    """The predictions of a tree of classes."""

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        codes = self.predict_proba(X).argmax(axis=1)
        labels: np.ndarray = self.classes_.take(codes)
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`: shape (rows, classes)."""
        return self._fitted_model().predict(self._encode(X), self.n_jobs)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The natural logarithm of `predict_proba`: minus infinity for a class that cannot be."""
        with np.errstate(divide="ignore"):
            logarithms: np.ndarray = np.log(self.predict_proba(X))
        return logarithms


class Regressor(ScoresNumbers, MultiwayTree):
    """The predictions of a tree of numbers."""

    def predict(self, X: Any) -> np.ndarray:
        """The predicted number of each row."""
        return self._fitted_model().predict(self._encode(X), self.n_jobs).ravel()
