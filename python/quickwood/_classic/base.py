"""What the estimators of these families share: the course of a fit, prediction, and the tree's measures."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._core import Multiway
from .._explain.pruning import PruningTable
from .._file import SavesToFile
from .._model import parameters
from .._model.checks import BOOL
from .._model.docstrings import Attribute
from .._model.parameters import count_rows, parameter
from .._model.predictions import Classifier
from .._model.problem import Problem, learn_afresh, warn_if_column_vector
from .._show import Description, ShowsTree
from .nodes import Nodes, describe


@dataclass(kw_only=True, eq=False, repr=False)
class MultiwayTree(ShowsTree, SavesToFile):
    """One tree, whose nodes may have any number of children."""

    max_depth: int | None = parameters.MAX_DEPTH.field(None)
    min_samples_split: float = parameters.MIN_SAMPLES_SPLIT.field(2)
    categorical_features: Any = parameters.CATEGORICAL_FEATURES.field("from_dtype")
    unseen: str = parameters.UNSEEN.field("warn")
    frequency_weights: bool = parameter(
        False,
        accepts=(BOOL,),
        type="bool",
        doc="Whether `sample_weight` counts how many cases each row stands for. If False, only the ratios of "
        "the weights matter.",
    )
    n_jobs: int | None = parameters.N_JOBS.field(None)

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("nodes_", "sequence of Node"),
        Attribute("feature_importances_", "ndarray of shape (n_features,)"),
    )
    # Whether the exports show the p-value of each split.
    _shows_p_values: ClassVar[bool] = False

    if TYPE_CHECKING:

        def _fitted_model(self) -> Multiway: ...

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        """The core's name for the family, and the options that it needs beyond the parameters."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            A dense array, data frame, list of rows or dict of columns. Text, categories, dates and missing
            values need no preprocessing.
        y : array-like of shape (n_rows,)
            Class labels for a classifier, and numbers for a regressor.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. The weights are scaled to a mean of 1, unless `frequency_weights=True`.

        Returns
        -------
        self
        """
        self._check_params()
        owner = type(self).__name__
        if sparse.issparse(X):
            raise TypeError(f"{owner} cannot be fitted on a sparse matrix. Pass X.toarray().")
        problem = Problem.read(
            X,
            y,
            sample_weight,
            owner=owner,
            has_classes=isinstance(self, Classifier),
            learn_table=partial(learn_afresh, self.categorical_features),
        )
        if problem.n_outputs == 1:
            warn_if_column_vector(y)
        if problem.weights is not None and not self.frequency_weights:
            # `fsum` is exact, so the order of the rows cannot change the result.
            relative = problem.weights / problem.weights.max()
            problem.weights = relative * (np.count_nonzero(relative) / math.fsum(relative))

        family, options = self._plan(problem)
        options = {**vars(self), **options, "min_split": count_cases(self.min_samples_split, problem)}
        training = problem.rank(bins=None, ignored=[], n_jobs=self.n_jobs)
        model, alpha, table_rows = Multiway.fit(training, family, options, self.n_jobs)
        state: dict[str, Any] = {"_model": model}
        if table_rows:
            state.update(ccp_alpha_=alpha, pruning_table_=PruningTable.from_rows(table_rows, alpha))
        self._adopt(
            problem.schema.with_notes(rarities=problem.rarities), problem.labels, n_outputs=1, **state
        )
        return self

    def _predict_values(self, X: Any) -> np.ndarray:
        return self._fitted_model().predict(self._encode(X), self.n_jobs)

    def _predict_class_indices(self, X: Any) -> np.ndarray:
        indices: np.ndarray = self._predict_values(X).argmax(axis=1)
        return indices

    def _describe(self) -> Description:
        return describe(self._fitted_model(), shows_p_values=self._shows_p_values)

    @property
    def nodes_(self) -> Nodes:
        """The nodes in depth-first order from the root, with their splits, tests and equations."""
        return Nodes(self._fitted_model())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total decrease in entropy or variance on the training rows."""
        return self._fitted_model().feature_importances()

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        n_leaves, _ = self._fitted_model().size(0)
        return n_leaves

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root to a leaf."""
        _, depth = self._fitted_model().size(0)
        return depth

    def apply(self, X: Any) -> np.ndarray:
        """Return the node at which each row of X ends, as an index into `nodes_`.

        In C4.5, where a row with a missing value goes down every branch, this follows the heaviest branch.
        """
        return self._fitted_model().apply(self._encode(X), self.n_jobs).astype(np.intp)


def count_cases(size: float, problem: Problem) -> int:
    """A parameter such as `min_samples_leaf` as a count. A float is a fraction of the total weight."""
    total_weight = len(problem.y) if problem.weights is None else problem.weights.sum()
    return count_rows(size, round(total_weight))
