"""The seven estimators: each one's parameters, and how they reach the core."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._core import Multiway
from .._explain.pruning import PRUNING_ATTRIBUTES
from .._file import saveable
from .._model import parameters
from .._model.checks import BOOL, NONE, NOT_NEGATIVE, floats, integers, one_of, seed_from
from .._model.docstrings import Attribute, documented
from .._model.folds import CCP_ALPHA_OR_CV, CV, STD_ERRORS, make_folds
from .._model.parameters import parameter
from .._model.predictions import Classifier, Regressor
from .._model.problem import Problem
from .base import MultiwayTree, count_cases

# CHAID compares every pair of categories, again after each merge, so more bins would be too slow.
_MAX_BINS = 256
_SIGNIFICANCE_LEVEL = floats(0.0, 1.0, closed="right")


@dataclass(kw_only=True, eq=False, repr=False)
class Binned(MultiwayTree):
    """A tree that cuts numeric features into bins first."""

    max_bins: int = parameter(
        10,
        accepts=(integers(2, _MAX_BINS),),
        type="int",
        doc=f"The maximum number of bins into which each numeric feature is cut, up to {_MAX_BINS}.",
    )
    binning: str = parameters.BINNING.field("quantile")

    def _bins(self, problem: Problem) -> list[int]:
        """The maximum number of bins for each column. Ordered categories keep their levels."""
        return [_MAX_BINS if kind == "ordered" else self.max_bins for kind in problem.schema.feature_types]


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ID3Classifier(Classifier, Binned):
    """Quinlan's ID3 tree for classification.

    Each node splits on the feature with the highest information gain, with a branch for each of its values.
    Numeric features are cut into bins first, and a missing value counts as one more value. There is no
    pruning.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.C45Classifier : Its successor, which finds thresholds and prunes.

    Examples
    --------
    >>> import quickwood as qw
    >>> X = {
    ...     "sky": ["sun", "sun", "cloud", "cloud", "rain", "rain"],
    ...     "windy": [False, True, False, True, False, True],
    ... }
    >>> y = ["play", "play", "play", "stay", "stay", "stay"]
    >>> print(qw.export_rules(qw.ID3Classifier().fit(X, y)))
    if sky = cloud and windy = False then play  [1 row, 100% right]
    if sky = cloud and windy = True then stay  [1 row, 100% right]
    if sky = rain then stay  [2 rows, 100% right]
    if sky = sun then play  [2 rows, 100% right]
    """

    max_bins: int = 5

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "id3", {"bins": self._bins(problem)}


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class C45Classifier(Classifier, MultiwayTree):
    """Quinlan's C4.5 tree for classification, as in Weka's J48.

    It splits by gain ratio, and prunes by a pessimistic estimate of each node's errors. A row with a missing
    value goes down every branch, with a part of its weight. `min_samples_leaf` has to hold for only two
    branches of a split.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.DecisionTreeClassifier : A binary CART tree.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = qw.C45Classifier().fit(X, y)
    >>> tree.get_n_leaves(), tree.score(X, y)
    (5, 0.98)
    """

    min_samples_leaf: float = parameters.MIN_SAMPLES_LEAF.field(2)
    confidence: float | None = parameter(
        0.25,
        accepts=(floats(0.0, 0.5, closed="right"), NONE),
        type="float or None",
        doc="The confidence factor of pruning, up to 0.5. Lower values prune more, and None does not prune.",
    )
    subtree_raising: bool = parameter(
        True,
        accepts=(BOOL,),
        type="bool",
        doc="Whether pruning may replace a node with its heaviest subtree.",
    )

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "c45", {"min_leaf": count_cases(self.min_samples_leaf, problem)}


@dataclass(kw_only=True, eq=False, repr=False)
class Chaid(Binned):
    """A tree that merges categories and splits by significance tests."""

    min_samples_split: float = 20
    min_samples_leaf: float = parameters.MIN_SAMPLES_LEAF.field(7)
    alpha_merge: float = parameter(
        0.05,
        accepts=(_SIGNIFICANCE_LEVEL,),
        type="float",
        doc="Two groups of categories are merged if the p-value of their difference is above this.",
    )
    alpha_split: float = parameter(
        0.05,
        accepts=(_SIGNIFICANCE_LEVEL,),
        type="float",
        doc="A node is split only if the p-value of its best feature is at most this.",
    )
    bonferroni: bool = parameter(
        True,
        accepts=(BOOL,),
        type="bool",
        doc="Whether each feature's p-value is multiplied by the number of ways to group its categories.",
    )

    _shows_p_values: ClassVar[bool] = True

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "chaid", {"bins": self._bins(problem), "min_leaf": count_cases(self.min_samples_leaf, problem)}


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CHAIDClassifier(Classifier, Chaid):
    """Kass's CHAID tree for classification.

    Each node merges the categories whose class frequencies do not differ significantly, and splits on the
    feature with the most significant chi-square test. Numeric features are cut into bins first, of which only
    neighbours merge. Missing values may merge with any category.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.CHAIDRegressor : The same for a numeric target.

    Examples
    --------
    >>> import quickwood as qw
    >>> X, y = qw.datasets.load_churn(return_X_y=True)
    >>> tree = qw.CHAIDClassifier(max_depth=2).fit(X, y)
    >>> root = tree.nodes_[0]
    >>> tree.feature_names_in_[root.feature], len(root.children), root.p_value < 0.001
    ('total_day_minutes', 5, True)
    """


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CHAIDRegressor(Regressor, Chaid):
    """A CHAID tree for regression.

    Each node merges the categories whose means do not differ significantly, and splits on the feature with
    the most significant F test. Numeric features are cut into bins first, of which only neighbours merge.
    Missing values may merge with any category.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.CHAIDClassifier : The same for classes.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> tree = qw.CHAIDRegressor(max_depth=1).fit(X, y)
    >>> print(qw.export_rules(tree, decimals=1))
    if s5 <= 4.2 then 94.1  [91 rows]
    if 4.2 < s5 <= 4.625 then 123.3  [133 rows]
    if 4.625 < s5 <= 4.9 then 166.5  [87 rows]
    if 4.9 < s5 <= 5.3 then 203.6  [87 rows]
    if s5 > 5.3 then 229.1  [44 rows]
    """


@dataclass(kw_only=True, eq=False, repr=False)
class Discriminant(Classifier, MultiwayTree):
    """A tree that picks features by significance tests, and cuts them by discriminant analysis."""

    min_samples_split: float = 5
    alpha: float = parameter(
        0.05,
        accepts=(_SIGNIFICANCE_LEVEL,),
        type="float",
        doc="The significance level of the tests that compare the classes' means and, if no feature passes, "
        "their spreads.",
    )
    ccp_alpha: float | str = CCP_ALPHA_OR_CV.field("cv")
    cv: Any = CV.field(10)
    random_state: Any = parameters.RANDOM_STATE.field(None)

    _attributes: ClassVar[tuple[Attribute, ...]] = PRUNING_ATTRIBUTES

    def _pruning_options(self, problem: Problem) -> dict[str, Any]:
        seed = seed_from(self.random_state)
        if not isinstance(self.ccp_alpha, str):
            return {"seed": seed, "folds": None}
        if problem.n_counted == 1:
            return {"seed": seed, "folds": None, "ccp_alpha": 0.0}
        folds = make_folds(self.cv, problem, seed)
        return {"seed": seed, "folds": folds, "std_errors": STD_ERRORS[self.ccp_alpha]}


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class QUESTClassifier(Discriminant):
    """Loh and Shih's QUEST tree for classification, which does not favour features with many values.

    Significance tests pick each node's feature, and quadratic discriminant analysis splits it in two. By
    default cross-validation picks the size of the tree. In pruning, the cost of a leaf is the fraction of
    rows that it misclassifies.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.CRUISEClassifier : A relative with up to one branch for each class.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = qw.QUESTClassifier(random_state=0).fit(X, y)
    >>> tree.get_n_leaves(), round(tree.score(X, y), 2)
    (3, 0.96)
    """

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "quest", self._pruning_options(problem)


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CRUISEClassifier(Discriminant):
    """Kim and Loh's CRUISE tree for classification, which does not favour features with many values.

    Significance tests pick each node's feature, and linear discriminant analysis splits it into up to one
    branch for each class. By default cross-validation picks the size of the tree. In pruning, the cost of a
    leaf is the fraction of rows that it misclassifies.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List it as if-then rules.
    quickwood.QUESTClassifier : A relative with binary splits.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = qw.CRUISEClassifier(random_state=0).fit(X, y)
    >>> len(tree.nodes_[0].children), round(tree.score(X, y), 2)
    (3, 0.95)
    """

    selection: str = parameter(
        "1d",
        accepts=(one_of("1d", "2d"),),
        type='{"1d", "2d"}',
        doc='"1d" tests each feature alone. "2d" also tests each pair of features, which finds interactions, '
        "but takes time that grows with the square of their number.",
    )

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return f"cruise {self.selection}", self._pruning_options(problem)


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class M5Regressor(Regressor, MultiwayTree):
    """Quinlan's M5 model tree for regression, as in Weka's M5P.

    It is a binary tree with a linear equation in each leaf, so it extrapolates as a linear model does. A
    missing value is replaced by its column's mean or most frequent level. `feature_importances_` describes
    the tree before pruning.

    See Also
    --------
    quickwood.plot_tree : Draw the fitted tree.
    quickwood.export_rules : List each leaf with its equation.
    quickwood.DecisionTreeRegressor : A tree with a constant in each leaf.

    Examples
    --------
    >>> import quickwood as qw
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> tree = qw.M5Regressor().fit(X[:350], y[:350])
    >>> round(tree.score(X[350:], y[350:]), 2)
    0.56
    """

    min_samples_split: float = 4
    pruning: bool = parameter(
        True,
        accepts=(BOOL,),
        type="bool",
        doc="Whether a subtree is replaced by one equation where that is expected to predict as well.",
    )
    smoothing: float = parameter(
        15.0,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="A leaf's equation is blended with those of the nodes above it, each of which counts as this "
        "many rows. 0 turns smoothing off.",
    )

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "m5", {}
