"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._core import Model
from .._file import saveable
from .._interop import counts_as_scikit_learn
from .._model.checks import DICT, LIST, NONE, one_of
from .._model.docstrings import Attribute, documented
from .._model.parameters import parameter
from .._tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from .._tree.cart import CartClassifier, CartRegressor
from .base import Forest
from .out_of_bag import OutOfBagAttribute
from .quantiles import QuantileForest


@dataclass(kw_only=True, eq=False, repr=False)
class ForestClassifier(CartClassifier, Forest):
    """A forest of classification trees."""

    max_features: float | str | None = "sqrt"
    class_weight: Any = parameter(
        None,
        accepts=(NONE, one_of("balanced", "balanced_subsample"), DICT, LIST),
        type='dict, list of dicts, "balanced", "balanced_subsample" or None',
        doc="A factor on the weight of each class's rows, as `{label: weight}`, or a list of such dicts by "
        'output. "balanced" gives every class the same total weight, and "balanced_subsample" does so within '
        "each tree's sample.",
    )
    class_sampling: Any = parameter(
        None,
        accepts=(NONE, one_of("under", "over", "stratified"), DICT),
        type='{"under", "over", "stratified"}, dict or None',
        doc='Draw each tree\'s rows class by class, for imbalanced data. From each class, "under" draws as '
        'many rows as the rarest class has, "over" as many as the most frequent has, and "stratified" as '
        "many as the class itself has. A dict gives the numbers as `{label: n_rows}`.",
    )
    voting: str = parameter(
        "soft",
        accepts=(one_of("soft", "hard"),),
        type='{"soft", "hard"}',
        doc='"soft" averages the class probabilities of the trees, and "hard" gives each tree one vote.',
    )

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute(
            "oob_score_",
            "float",
            "The out-of-bag accuracy, or the result of a function given as `oob_score`. A metric of "
            "probabilities, such as `roc_auc_score`, is given probabilities. It needs `oob_score`.",
        ),
        Attribute(
            "oob_report_",
            "ClassReport",
            "The out-of-bag confusion matrix, recall, precision and error curve. Print it, or call its "
            "`plot()`. It needs `oob_score`.",
        ),
        Attribute(
            "oob_decision_function_",
            "ndarray of shape (n_rows, n_classes)",
            "Each training row's class probabilities, from the trees that did not see it. It needs "
            "`oob_score`.",
        ),
    )
    oob_decision_function_ = OutOfBagAttribute()

    def _votes_hard(self) -> bool:
        return self.voting == "hard"


@dataclass(kw_only=True, eq=False, repr=False)
class ForestRegressor(CartRegressor, QuantileForest):
    """A forest of regression trees."""

    max_features: float | str | None = 1.0

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute(
            "oob_score_",
            "float",
            "The out-of-bag R², or the result of a function given as `oob_score`. It needs `oob_score`.",
        ),
        Attribute(
            "oob_report_",
            "NumberReport",
            "The out-of-bag RMSE, MAE, R² and error curve. Print it, or call its "
            "`plot()`. It needs `oob_score`.",
        ),
        Attribute(
            "oob_prediction_",
            "ndarray of shape (n_rows,) or (n_rows, n_outputs)",
            "Each training row's prediction, from the trees that did not see it. It needs `oob_score`.",
        ),
    )
    oob_prediction_ = OutOfBagAttribute()


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(ForestClassifier):
    """A random forest for classification.

    Each tree grows on a bootstrap sample of the rows, and each node takes the best split among a random
    subset of the features. The forest averages the class probabilities of its trees. Text, categories, dates
    and missing values need no preprocessing.

    See Also
    --------
    oob_importances : Measure each feature's importance on the out-of-bag rows.
    explain : Show each feature's part in a prediction.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.DecisionTreeClassifier : One tree, which is easier to read.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> forest = qw.RandomForestClassifier(50, oob_score=True, random_state=0).fit(X, y)
    >>> round(forest.oob_score_, 2)
    0.96
    >>> forest.predict(X[:3])
    array(['no', 'no', 'no'], dtype='<U3')
    """

    _tree_class: ClassVar[type[BaseDecisionTree]] = DecisionTreeClassifier


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(ForestRegressor):
    """A random forest for regression.

    Each tree grows on a bootstrap sample of the rows, and the forest averages the predictions of its trees.
    Text, categories, dates and missing values need no preprocessing.

    See Also
    --------
    oob_importances : Measure each feature's importance on the out-of-bag rows.
    explain : Show each feature's part in a prediction.
    predict_interval : Predict a range for each row, after a fit with `quantiles=True`.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.DecisionTreeRegressor : One tree, which is easier to read.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> forest = qw.RandomForestRegressor(oob_score=True, quantiles=True, random_state=0)
    >>> round(forest.fit(X[2:], y[2:]).oob_score_, 2)
    0.42
    >>> forest.predict(X[:2]).round()
    array([238.,  90.])
    >>> forest.predict_interval(X[:2], coverage=0.8).round()
    array([[140., 316.],
           [ 42., 150.]])
    """

    _tree_class: ClassVar[type[BaseDecisionTree]] = DecisionTreeRegressor


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(ForestClassifier):
    """A forest of extremely randomized trees for classification.

    Each node draws one random split for each feature that it considers, and takes the best of those. By
    default every tree sees all the rows, so out-of-bag results need `bootstrap=True`.

    See Also
    --------
    explain : Show each feature's part in a prediction.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.RandomForestClassifier : A forest that searches for the best splits.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> forest = qw.ExtraTreesClassifier(50, random_state=0).fit(X[:4000], y[:4000])
    >>> round(forest.score(X[4000:], y[4000:]), 2)
    0.95
    """

    bootstrap: bool = False

    _tree_class: ClassVar[type[BaseDecisionTree]] = ExtraTreeClassifier


@saveable(Model)
@counts_as_scikit_learn
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(ForestRegressor):
    """A forest of extremely randomized trees for regression.

    Each node draws one random split for each feature that it considers, and takes the best of those. By
    default every tree sees all the rows, so out-of-bag results need `bootstrap=True`.

    See Also
    --------
    explain : Show each feature's part in a prediction.
    save : Write the model to a file, for `quickwood.load`.
    quickwood.RandomForestRegressor : A forest that searches for the best splits.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> forest = qw.ExtraTreesRegressor(random_state=0).fit(X[:350], y[:350])
    >>> round(forest.score(X[350:], y[350:]), 2)
    0.48
    """

    bootstrap: bool = False

    _tree_class: ClassVar[type[BaseDecisionTree]] = ExtraTreeRegressor
