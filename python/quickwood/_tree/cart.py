"""The parameters that CART trees and their forests share, and how they reach the core."""

import math
import warnings
from dataclasses import dataclass, fields
from typing import Any

from sklearn.utils import Tags

from .._core import Training
from .._file import SavesToFile
from .._interop import ConvertsToScikitLearn, ExportsOnnx
from .._model import parameters
from .._model.checks import DICT, LIST, NONE, NOT_NEGATIVE, POSITIVE, floats, integers, is_int, one_of
from .._model.constraints import monotonic_signs
from .._model.parameters import count_rows, parameter
from .._model.predictions import Classifier, Regressor
from .._model.problem import Problem


@dataclass(kw_only=True, eq=False, repr=False)
class GrowthOptions:
    """The parameters that decide how one tree grows. The core gets each of them, under its name."""

    # Declared by `CartClassifier` and `CartRegressor`.
    criterion: str
    max_depth: int | None = parameters.MAX_DEPTH.field(None)
    min_samples_split: float = parameters.MIN_SAMPLES_SPLIT.field(2)
    min_samples_leaf: float = parameters.MIN_SAMPLES_LEAF.field(1)
    min_weight_fraction_leaf: float = parameter(
        0.0,
        accepts=(floats(0.0, 0.5, closed="both"),),
        type="float",
        doc="The minimum fraction of a tree's total sample weight in a leaf.",
    )
    max_features: float | str | None = parameter(
        None,
        accepts=(integers(1), floats(0.0, 1.0, closed="right", or_int=False), one_of("sqrt", "log2"), NONE),
        type='int, float, "sqrt", "log2" or None',
        doc="How many features each node considers, drawn at random from those that vary in the node. A "
        "float is a fraction of the features, and None means all of them.",
    )
    max_leaf_nodes: int | None = parameter(
        None,
        accepts=(integers(2), NONE),
        type="int or None",
        doc="The maximum number of leaves in a tree. With a limit, the best splits are made first.",
    )
    min_impurity_decrease: float = parameter(
        0.0,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="A node is split only if that lowers the tree's weighted impurity by at least this much.",
    )
    ccp_alpha: float | str = parameter(
        0.0,
        accepts=(NOT_NEGATIVE,),
        type="float",
        doc="The cost of a leaf in cost-complexity pruning. Larger values prune more, and 0 does not prune.",
    )
    max_time: float | None = parameter(
        None,
        accepts=(POSITIVE, NONE),
        type="float or None",
        doc="Stop growing after this many seconds, and keep the valid model that has grown by then.",
    )

    def _count_features(self, n_columns: int, identifiers: list[int]) -> int:
        """`max_features` as a count. Identifier columns are never drawn, so they do not raise it."""
        n_features = max(1, n_columns - len(identifiers))
        if self.max_features is None:
            return n_features
        if self.max_features == "sqrt":
            return math.isqrt(n_features)
        if isinstance(self.max_features, str):
            return max(1, n_features.bit_length() - 1)  # "log2"
        if is_int(self.max_features):
            return int(self.max_features)
        return max(1, int(self.max_features * n_features))

    def _growth(self, problem: Problem) -> dict[str, Any]:
        """The `GrowthOptions` as the core takes them, with fractions and words turned into counts."""
        n_features = problem.schema.n_features
        options = {field.name: getattr(self, field.name) for field in fields(GrowthOptions)}
        options.update(
            min_samples_split=max(2, count_rows(self.min_samples_split, problem.n_counted)),
            min_samples_leaf=count_rows(self.min_samples_leaf, problem.n_counted),
            max_features=self._count_features(n_features, problem.identifiers),
            # Cross-validation grows the whole tree, and prunes it afterwards.
            ccp_alpha=0.0 if isinstance(self.ccp_alpha, str) else self.ccp_alpha,
            monotonic=[],
            random_splits=False,
        )
        return options


@dataclass(kw_only=True, eq=False, repr=False)
class Cart(ConvertsToScikitLearn, ExportsOnnx, SavesToFile, GrowthOptions):
    """An estimator that grows one or more CART trees."""

    monotonic_cst: Any = parameter(
        None,
        accepts=(LIST, NONE),
        type="list of {-1, 0, 1} or None",
        doc="A monotonic constraint for each feature: 1 if the prediction may only rise with it, -1 if it "
        "may only fall, and 0 for none. For two classes, this applies to the probability of the second.",
    )
    categorical_features: Any = parameters.CATEGORICAL_FEATURES.field("from_dtype")
    unseen: str = parameters.UNSEEN.field("warn")
    max_bins: int | None = parameter(
        None,
        accepts=(integers(2), NONE),
        type="int or None",
        doc="Cut each numeric feature into at most this many bins before growing. None considers every "
        "threshold.",
    )
    binning: str = parameters.BINNING.field("quantile")
    n_jobs: int | None = parameters.N_JOBS.field(None)
    random_state: Any = parameters.RANDOM_STATE.field(None)

    def _splits_at_random(self) -> bool:
        """Whether a node tries one random split for each feature, instead of searching for the best."""
        raise NotImplementedError

    def _rank(self, problem: Problem) -> Training:
        """The training rows as the core holds them, with values replaced by their ranks."""
        problem.warn_if_aggregated()
        bins = None if self.max_bins is None else (self.max_bins, self.binning)
        return problem.rank(bins, problem.identifiers, self.n_jobs)

    def _growth(self, problem: Problem) -> dict[str, Any]:
        return {
            **super()._growth(problem),
            "monotonic": monotonic_signs(self.monotonic_cst, problem.schema),
            "random_splits": self._splits_at_random(),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class CartClassifier(Classifier):
    """The parameters that a `Cart` adds for classification."""

    criterion: str = parameter(
        "gini",
        accepts=(one_of("gini", "entropy", "log_loss", "gain_ratio"),),
        type='{"gini", "entropy", "log_loss", "gain_ratio"}',
        doc='How a split is scored: by the decrease in Gini impurity, by information gain ("entropy" and '
        '"log_loss" are the same), or by the gain ratio.',
    )
    class_weight: Any = parameter(
        None,
        accepts=(NONE, one_of("balanced"), DICT, LIST),
        type='dict, list of dicts, "balanced" or None',
        doc="A factor on the weight of each class's rows, as `{label: weight}`, or a list of such dicts by "
        'output. "balanced" weights each class by the inverse of its frequency.',
    )


@dataclass(kw_only=True, eq=False, repr=False)
class CartRegressor(Regressor):
    """The parameters that a `Cart` adds for regression."""

    criterion: str = parameter(
        "squared_error",
        accepts=(one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),),
        type='{"squared_error", "absolute_error", "poisson"}',
        doc='The loss that splits reduce. A leaf predicts the mean of its targets, or with "absolute_error" '
        'their median. "poisson" is for counts, and needs targets that are not negative.',
    )

    # As in scikit-learn, a regressor has this attribute, but no such parameter.
    class_weight = None

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            warnings.warn(
                'criterion="friedman_mse" is deprecated. Use "squared_error", which is the same.',
                FutureWarning,
                stacklevel=3,
            )
