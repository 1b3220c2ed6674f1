"""The four estimators that are one CART tree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Model
from .._file import saveable
from .._interop import counts_as_scikit_learn
from .._model.docstrings import documented
from .base import BaseDecisionTree
from .cart import CartClassifier, CartRegressor


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(CartClassifier, BaseDecisionTree):
    """A CART decision tree for classification.

    Each node takes the split that lowers impurity most, and each leaf predicts the class frequencies of its
    training rows. Text, categories, dates and missing values need no preprocessing.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    prune : Make a smaller copy without refitting.
    explain : Show each feature's part in a prediction.
    quickwood.RandomForestClassifier : Many such trees, which usually predict better.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = qw.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> tree.score(X, y)
    0.96
    >>> print(qw.export_rules(tree))
    if petal width (cm) <= 0.8 then 0  [50 rows, 100% right]
    if 0.8 < petal width (cm) <= 1.75 then 1  [54 rows, 91% right]
    if petal width (cm) > 1.75 then 2  [46 rows, 98% right]
    """

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the class of each row of X: the most frequent one in the row's leaf.

        X has the columns that `fit` saw. The result has shape (n_rows,), or (n_rows, n_outputs).
        """
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict the class probabilities of each row of X: the class frequencies in the row's leaf.

        The result has shape (n_rows, n_classes), in the order of `classes_`. Several outputs give a list of
        such arrays.
        """
        return super().predict_proba(X)


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(CartRegressor, BaseDecisionTree):
    """A CART decision tree for regression.

    Each node takes the split that lowers the loss most, and each leaf predicts one number for each output.
    Text, categories, dates and missing values need no preprocessing.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    prune : Make a smaller copy without refitting.
    explain : Show each feature's part in a prediction.
    quickwood.RandomForestRegressor : Many such trees, which usually predict better.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> tree = qw.DecisionTreeRegressor(ccp_alpha="cv", random_state=0).fit(X, y)
    >>> tree.get_n_leaves()
    5
    >>> tree.predict(X[:2]).round(1)
    array([208.6,  96.3])
    """

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the target of each row of X: the mean of its leaf, or for absolute error the median.

        X has the columns that `fit` saw. The result has shape (n_rows,), or (n_rows, n_outputs).
        """
        return super().predict(X)


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """An extremely randomized tree for classification.

    Each node draws one random split for each feature that it considers, and takes the best of those. Such a
    tree is meant for ensembles, and predicts less well alone.

    See Also
    --------
    quickwood.ExtraTreesClassifier : A forest of these trees.
    quickwood.plot_tree : Draw the fitted tree.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = qw.ExtraTreeClassifier(random_state=0).fit(X, y)
    >>> tree.predict(X.iloc[[0, 50, 100]])
    array([0, 1, 2])
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """An extremely randomized tree for regression.

    Each node draws one random split for each feature that it considers, and takes the best of those. Such a
    tree is meant for ensembles, and predicts less well alone.

    See Also
    --------
    quickwood.ExtraTreesRegressor : A forest of these trees.
    quickwood.plot_tree : Draw the fitted tree.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> tree = qw.ExtraTreeRegressor(max_depth=3, random_state=0).fit(X, y)
    >>> tree.predict(X[:2]).round(1)
    array([200.3, 119.5])
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0
