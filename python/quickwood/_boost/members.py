"""A booster's trees, each as a `DecisionTreeRegressor`. They are copies: changing one changes no booster."""

import operator
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .._interop import readers
from .._model.docstrings import Attribute
from .._tree import DecisionTreeRegressor
from .fitted import Boosted

# The parameters that a tree takes over from a booster that has them.
_SHARED_PARAMETERS = (
    "splitter",
    "max_depth",
    "max_leaf_nodes",
    "max_features",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
    "ccp_alpha",
    "unseen",
    "n_jobs",
)


def _member(booster: Boosted, index: int, *, scale: float, has_impurities: bool) -> DecisionTreeRegressor:
    """One tree, with its values multiplied by `scale`."""
    model = booster._fitted_model().member(index, scale, has_impurities)
    shared = {name: getattr(booster, name) for name in _SHARED_PARAMETERS if hasattr(booster, name)}
    tree = DecisionTreeRegressor(**shared)
    tree._is_member = True
    tree._adopt_tree(booster._schema, None, 1, model)
    return tree


def _position(index: Any, length: int, noun: str) -> int:
    """An index that may count from the end, as one that does not."""
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"There is no {noun} {position}: the model has {length}.")
    return position % length


class HasHistogramTrees(Boosted):
    """Gives `HistGradientBoosting*` its trees by index."""

    def __getitem__(self, index: Any) -> Any:
        """One tree, whose values are what it adds to its score, with the learning rate included.

        `model[i]` counts through all the trees, and `model[round, k]` is a round's tree for class or output
        `k`. A slice gives a list.
        """
        n_trees = len(self._fitted_model())
        if isinstance(index, slice):
            return [self[position] for position in range(n_trees)[index]]
        if isinstance(index, tuple) and len(index) == 2:
            first_of_round = _position(index[0], self._n_rounds, "round") * self._n_scores
            index = first_of_round + _position(index[1], self._n_scores, "score")
        return _member(self, _position(index, n_trees, "tree"), scale=1.0, has_impurities=False)

    # shap's TreeExplainer reads these two, which are private in scikit-learn's classes.

    @property
    def _predictors(self) -> Any:
        return readers.predictors_for_shap(self)

    @property
    def _baseline_prediction(self) -> np.ndarray:
        return np.array([self._fitted_model().bias()])


class HasTreeArray(Boosted):
    """Gives `GradientBoosting*` its `estimators_`. As in scikit-learn, it is a sequence of rounds."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("estimators_", "ndarray of shape (n_estimators_, n_trees_per_iteration_)"),
    )

    @property
    def estimators_(self) -> np.ndarray:
        """The trees, as regressors. Their values do not include the learning rate. The array is read-only."""
        self._fitted_model()
        readers.check_booster_for_caller(self)
        if "_estimators" not in vars(self):
            # Several threads may get here at once, and all must end with the same array.
            self.__dict__.setdefault("_estimators", self._make_members())
        trees: np.ndarray = vars(self)["_estimators"]
        return trees

    def _make_members(self) -> np.ndarray:
        # With a rate of zero, every value is zero and cannot be scaled back.
        scale = self._score_scale / (self._learning_rate or 1.0)
        trees = np.empty((self._n_rounds, self._n_scores), object)
        for index in range(trees.size):
            trees.flat[index] = _member(self, index, scale=scale, has_impurities=True)
        trees.flags.writeable = False
        return trees

    def __len__(self) -> int:
        return self._n_rounds

    def __bool__(self) -> bool:
        return True  # Otherwise `if model:` would call `__len__`, which raises before a fit.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.copy().items() if name != "_estimators"}
