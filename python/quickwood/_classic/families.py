"""The seven estimators: each one's parameters, and how they reach the core."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._core import Multiway
from .._file import saveable
from .._model.checks import BOOL, NONE, NOT_NEGATIVE, RANDOM_STATE, Rules, real, seed_from, whole, words
from .._model.docstrings import documented
from .._model.folds import CV, STD_ERRORS, make_folds
from .._model.problem import Problem
from .base import Classifier, MultiwayTree, Regressor, count_rows

# CHAID compares every pair of categories, again after each merge.
_MAX_BINS = 256
_LEVEL = (real("(", 0.0, 1.0, "]"),)
_LEAF_RULES: Rules = {"min_samples_leaf": (whole(1), real("(", 0.0, 1.0, ")", or_int=False))}


@dataclass(kw_only=True, eq=False, repr=False)
class Binned(MultiwayTree):
    """A tree that cuts numbers into bins first."""

    max_bins: int = 10
    binning: str = "quantile"

    _rules: ClassVar[Rules] = {
        **MultiwayTree._rules,
        "max_bins": (whole(2, _MAX_BINS),),
        "binning": (words("quantile", "uniform", "kmeans"),),
    }

    def _bins(self, problem: Problem) -> list[int]:
        """The most bins for each column. Ordered categories keep their levels."""
        return [_MAX_BINS if kind == "ordered" else self.max_bins for kind in problem.schema.feature_types]


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ID3Classifier(Binned, Classifier):
    """Quinlan's ID3: a branch for each value of the feature with the most information gain, and no pruning.

    Numbers are cut into bins first, and a gap is one more value.
    """

    max_bins: int = 5

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "id3", {"bins": self._bins(problem)}


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class C45Classifier(Classifier):
    """Quinlan's C4.5, as in Weka's J48: splits by gain ratio, and prunes by a pessimistic estimate of errors.

    A row with a gap goes down every branch in part. `min_samples_leaf` need hold for only two branches of a
    split.
    """

    min_samples_leaf: float = 2
    confidence: float | None = 0.25
    subtree_raising: bool = True

    _rules: ClassVar[Rules] = {
        **MultiwayTree._rules,
        **_LEAF_RULES,
        "confidence": (real("(", 0.0, 0.5, "]"), NONE),
        "subtree_raising": (BOOL,),
    }

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "c45", {"min_leaf": count_rows(self.min_samples_leaf, problem)}


@dataclass(kw_only=True, eq=False, repr=False)
class Chaid(Binned):
    """A tree that merges categories and splits by significance tests."""

    min_samples_split: float = 20
    min_samples_leaf: float = 7
    alpha_merge: float = 0.05
    alpha_split: float = 0.05
    bonferroni: bool = True

    _rules: ClassVar[Rules] = {
        **Binned._rules,
        **_LEAF_RULES,
        "alpha_merge": _LEVEL,
        "alpha_split": _LEVEL,
        "bonferroni": (BOOL,),
    }
    _shows_p: ClassVar[bool] = True

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "chaid", {"bins": self._bins(problem), "min_leaf": count_rows(self.min_samples_leaf, problem)}


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CHAIDClassifier(Chaid, Classifier):
    """Kass's CHAID: merges the categories whose classes do not differ, and splits by chi-square tests.

    Numbers are cut into bins first, of which only neighbours merge. Gaps may merge with any category.
    """


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CHAIDRegressor(Chaid, Regressor):
    """CHAID for numbers: merges the categories whose means do not differ, and splits by F tests.

    Numbers are cut into bins first, of which only neighbours merge. Gaps may merge with any category.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class Discriminant(Classifier):
    """A tree that picks features by tests, cuts them by discriminant analysis, and is pruned by errors."""

    min_samples_split: float = 5
    alpha: float = 0.05
    ccp_alpha: float | str = "cv"
    cv: Any = 10
    random_state: Any = None

    _rules: ClassVar[Rules] = {
        **MultiwayTree._rules,
        "alpha": _LEVEL,
        "ccp_alpha": (NOT_NEGATIVE, words(*STD_ERRORS)),
        "cv": CV,
        "random_state": RANDOM_STATE,
    }

    def _sizing(self, problem: Problem) -> dict[str, Any]:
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
    """Loh and Shih's QUEST: a binary tree that does not favour features with many values.

    Significance tests pick each feature, quadratic discriminant analysis cuts it, and cross-validation picks
    the size, setting `ccp_alpha_` and `pruning_table_`. A leaf's cost is the share of rows misclassified.
    """

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "quest", self._sizing(problem)


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class CRUISEClassifier(Discriminant):
    """Kim and Loh's CRUISE: up to a branch for each class, without favouring features with many values.

    Significance tests pick each feature, linear discriminant analysis cuts it, and cross-validation picks
    the size, setting `ccp_alpha_` and `pruning_table_`. A leaf's cost is the share of rows misclassified.
    """

    selection: str = "1d"

    _rules: ClassVar[Rules] = {**Discriminant._rules, "selection": (words("1d", "2d"),)}

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return f"cruise {self.selection}", self._sizing(problem)


@saveable(Multiway)
@documented
@dataclass(kw_only=True, eq=False, repr=False)
class M5Regressor(Regressor):
    """Quinlan's M5, as in Weka's M5P: a binary tree with a linear equation in each leaf.

    A gap stands for its column's mean or commonest level. Like any linear model, it extrapolates.
    """

    min_samples_split: float = 4
    pruning: bool = True
    smoothing: float = 15.0

    _rules: ClassVar[Rules] = {**MultiwayTree._rules, "pruning": (BOOL,), "smoothing": (NOT_NEGATIVE,)}

    def _plan(self, problem: Problem) -> tuple[str, dict[str, Any]]:
        return "m5", {}
