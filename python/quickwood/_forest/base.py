"""What all forests share: sampling rows, adding trees, and the trees as estimators."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._core import Explainer, Model
from .._explain.native import explainer
from .._explain.proximity import MeasuresProximity
from .._explain.shap import ExplainsPredictions
from .._interop import readers
from .._model.checks import BOOL, NONE, Kind, Rules, is_int, real, seed_from, whole, words
from .._model.estimator import native
from .._model.problem import Problem, by_class
from .._show import ShowsForest
from .._table import read_groups
from .._table.union import unite_notes
from .._table.warning import warn
from .._tree import BaseDecisionTree
from .._tree.cart import Cart
from .._tree.tree_list import TreeList
from .importances import MeasuresImportance
from .out_of_bag import check_scorable, out_of_bag_state
from .recoding import recoded

_EDITING_STATE = ("_estimators", "_joined", "_unedited")
_ROW_PREDICTIONS = ("oob_prediction_", "oob_decision_function_")
_LISTING = threading.Lock()


@contextlib.contextmanager
def _progress(verbose: int, total: int | None) -> Iterator[Callable[[int], Any]]:
    """A function that is told how many trees are grown."""
    if not verbose:
        yield lambda trees: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="tree") as bar:
        yield lambda trees: bar.update(trees - bar.n)


def _models_of(trees: list[BaseDecisionTree]) -> list[Any]:
    """What shows a change to a list of trees, even a refit of one of them."""
    return [getattr(tree, "_model", None) for tree in trees]


@dataclass(eq=False, repr=False)
class Forest(ShowsForest, ExplainsPredictions, MeasuresImportance, MeasuresProximity):
    """Many trees, each grown on its own draw of rows and features."""

    n_estimators: int | str = 100
    _: KW_ONLY
    bootstrap: bool = True
    replace: bool = True
    max_samples: float | None = None
    oob_score: bool | Callable[..., Any] = False
    warm_start: bool = False
    verbose: int = 0

    estimator_params: ClassVar[tuple[str, ...]] = tuple(field.name for field in fields(Cart))
    """The parameters that the trees share with the forest."""

    # Code that routes `groups` to a splitter must run as with scikit-learn's forests, which take none.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _tree_class: ClassVar[type[BaseDecisionTree]]
    # `_estimators` is the list that users may change, and `_joined` its trees' models when `_model` was made.
    # From a change until the trees are next needed, `_unedited` holds what was `_measured` on the old ones.
    _fitted_privates: ClassVar[tuple[str, ...]] = _EDITING_STATE
    _measured: ClassVar[tuple[str, ...]] = ("oob_score_", "oob_report_", *_ROW_PREDICTIONS)
    _rules: ClassVar[Rules] = {
        **Cart._rules,
        "n_estimators": (whole(1), words("auto")),
        "bootstrap": (BOOL,),
        "replace": (BOOL,),
        "max_samples": (NONE, whole(1), real("(", 0.0, math.inf, ")", or_int=False)),
        "oob_score": (BOOL, Kind("a callable", callable)),
        "warm_start": (BOOL,),
        "verbose": (whole(0), BOOL),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest on a table or sparse matrix X, with labels or numbers y and optional row weights.

        With `groups`, a label for each row, whole groups are drawn, so out-of-bag scores hold for new groups.
        """
        return self._fit(X, y, sample_weight, groups, self._rank)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, rank: Callable[[Problem], Any]) -> Self:
        """The one fit path. `rank` gives a `_core.Training`, or what stands for one on a cluster."""
        self._check_params()
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported. Use y.toarray().")
        earlier = self._fitted_model() if self.warm_start and self.__sklearn_is_fitted__() else None
        wanted = self.n_estimators if earlier is None else self._count_missing(len(earlier))
        option = "oob_score" if self.oob_score else getattr(self, "quantiles", False) and "quantiles"
        if wanted == 0 and not option:
            return self
        problem = self._read(X, y, sample_weight, as_before=earlier is not None)
        if self.oob_score and not callable(self.oob_score):
            check_scorable(problem)
        draws = self._weigh_and_plan(problem, groups)
        growth, training = self._growth(problem), rank(problem)
        seed, start = seed_from(self.random_state), 0
        if earlier is not None:
            start = vars(self)["_next_tree"]
            seed = seed if is_int(self.random_state) else vars(self)["_seed"]
            if option and training.fingerprint() != vars(self)["_fingerprint"]:
                raise ValueError(
                    f"{option} needs all the trees to be grown on the same rows, but warm_start is adding to "
                    f"trees from other data or other bins. Set {option}=False, or fit afresh."
                )
        models = [] if earlier is None else [recoded(earlier, self._schema, problem.schema, self.n_jobs)]
        with _progress(self.verbose, None if isinstance(wanted, str) else wanted) as report:
            if isinstance(wanted, str):
                rows = native(problem.by_row)
                models.append(training.fit_steady_forest(growth, draws, seed, rows, self.n_jobs, report))
            elif wanted > 0:
                trees = [start, start + wanted]
                models.append(training.fit_forest(growth, draws, seed, trees, self.n_jobs, report))
            model = Model.join(models)
            grown = len(model) - len(earlier or ())
            report(grown)
        # Asked last, so that on a cluster no worker waits for another to rank the rows.
        fingerprint: int | None = training.fingerprint()
        if earlier is not None and fingerprint != vars(self)["_fingerprint"]:
            fingerprint = None
        schema = problem.schema_of(model, training, self.n_jobs)
        del training
        state = self._assess(model, problem)
        state.update(_model=model, _seed=seed, _next_tree=start + grown, _fingerprint=fingerprint)
        self._adopt(schema, problem.labels, problem.n_outputs, n_estimators_=len(model), **state)
        return self

    def _count_missing(self, n_trees: int) -> int:
        """How many trees a warm start adds."""
        if isinstance(self.n_estimators, str):
            raise ValueError('warm_start needs a number of trees to grow to, not n_estimators="auto".')
        if self.n_estimators < n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={n_trees} "
                "when warm_start==True"
            )
        if self.n_estimators == n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return self.n_estimators - n_trees

    def _weigh_and_plan(self, problem: Problem, groups: Any) -> dict[str, Any] | None:
        """Apply `class_weight` to the problem, and return how rows are drawn as the core takes it."""
        class_weight, class_sampling = (
            getattr(self, "class_weight", None),
            getattr(self, "class_sampling", None),
        )
        balance_bags = bool(
            self.bootstrap and isinstance(class_weight, str) and class_weight == "balanced_subsample"
        )
        problem.weigh_classes(None if balance_bags else class_weight, by_weight=True)
        if not self.bootstrap:
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True")
            if self.max_samples is not None:
                raise ValueError(
                    "`max_sample` cannot be set if `bootstrap=False`. "
                    "Either switch to `bootstrap=True` or set `max_sample=None`."
                )
            asked = {
                "replace=False": not self.replace,
                "class_sampling": class_sampling is not None,
                "groups": groups is not None,
                'n_estimators="auto"': isinstance(self.n_estimators, str),
            }
            for option in filter(asked.get, asked):
                raise ValueError(f"{option} needs bootstrap=True: with bootstrap=False no rows are drawn.")
            return None
        if class_sampling is not None and class_weight is not None and not balance_bags:
            raise ValueError(
                "class_weight sets how often each class is drawn, and so does class_sampling. Give only one: "
                "class_sampling={label: rows} can draw any numbers."
            )
        class_rows = None
        if isinstance(class_sampling, Mapping) and problem.labels is not None:
            class_rows = by_class(class_sampling, problem.labels[0], "class_sampling", whole(0))
        return {
            "replace": bool(self.replace),
            "rows": self.max_samples if is_int(self.max_samples) else None,
            "share": self.max_samples,
            "class_rule": class_sampling if isinstance(class_sampling, str) else None,
            "class_rows": class_rows,
            "groups": None if groups is None else read_groups(groups, len(problem.y)),
            "balance_bags": balance_bags,
        }

    def _assess(self, model: Model, problem: Problem) -> dict[str, Any]:
        """The fitted attributes that come from taking the training rows through the finished forest."""
        ask, metric = explainer(self, model), self.oob_score if callable(self.oob_score) else None
        scores = out_of_bag_state(ask, problem, metric) if self.oob_score else {}
        return scores | self._tabulate(ask, problem)

    def _tabulate(self, ask: Explainer, problem: Problem) -> dict[str, Any]:
        """What is kept of the training rows in the leaves."""
        return {}

    def _splits_at_random(self) -> bool:
        return self._tree_class.splitter == "random"

    def _fitted_model(self) -> Model:
        if "_unedited" in self.__dict__:
            self._rejoin(vars(self)["_estimators"])
        return super()._fitted_model()

    def _note_edit(self, trees: TreeList) -> None:
        """Set aside all that a change to `estimators_` makes stale. The trees are joined when next needed."""
        state = self.__dict__
        if state.get("_estimators") is trees:
            measured = {name: state.pop(name) for name in self._measured if name in state}
            state.setdefault("_unedited", measured)
            state["n_estimators_"] = len(trees)

    def _rejoin(self, trees: TreeList) -> None:
        """Follow a change that the user made to `estimators_`."""
        state, models = self.__dict__, _models_of(trees)
        if models == state["_joined"]:
            state.update(state.pop("_unedited", {}), _estimators=trees, n_estimators_=len(trees))
            return trees.watch_trees()

        def classes(estimator: Cart) -> Any:
            return [labels.tolist() for labels in estimator._labels or ()]

        def fits(tree: BaseDecisionTree) -> bool:
            # A tree that was saved alone lacks the levels of the columns that it does not split.
            uses, schema = tree._fitted_model().uses, tree._schema
            has_columns = schema == self._schema or schema.withholding(uses) == self._schema.withholding(uses)
            return has_columns and classes(tree) == classes(self)

        if not all(isinstance(tree, BaseDecisionTree) and fits(tree) for tree in trees):
            raise ValueError(
                "estimators_ must hold quickwood trees with this forest's columns, levels and classes. "
                "quickwood.merge joins forests that differ in their levels or classes."
            )
        model = Model.join(models)
        schema = unite_notes(self._schema, [self._schema, *(tree._schema for tree in trees)])
        # What was measured on the training rows does not hold for other trees.
        kept = {name: state[name] for name in ("_seed", "_next_tree")}
        kept["_fingerprint"] = state["_fingerprint"] if set(models) <= set(state["_joined"]) else None
        kept.update(_model=model, _estimators=trees, _joined=models, n_estimators_=len(trees))
        self._adopt(schema, self._labels, self.n_outputs_, **kept)
        trees.watch_trees()

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._fitted_model()
        return {name: value for name, value in vars(self).copy().items() if name not in _EDITING_STATE}

    def _without_training_data(self) -> dict[str, Any]:
        state = super()._without_training_data()
        if self._fitted_model().holds_rows():
            state["_fingerprint"] = None  # since the rows that each tree drew can no longer be told
        return {name: value for name, value in state.items() if name not in _ROW_PREDICTIONS}

    @property
    def estimator(self) -> BaseDecisionTree:
        """An unfitted tree with this forest's options of growth."""
        return self._tree_class(**{name: getattr(self, name) for name in self.estimator_params})

    @property
    def estimator_(self) -> BaseDecisionTree:
        """The same as `estimator`, once fitted."""
        self._fitted_schema()
        return self.estimator

    @property
    def estimators_(self) -> list[BaseDecisionTree]:
        """The trees. As in scikit-learn, they predict places in the forest's `classes_`, not labels."""
        model = self._fitted_model()
        readers.check_forest(self)
        if "_estimators" not in vars(self):
            places = [np.arange(len(labels), dtype=np.float64) for labels in self._labels or ()]
            state = {"classes_": places[0] if self.n_outputs_ == 1 else places} if places else {}
            trees = TreeList((self.estimator for _ in range(len(model))), self._note_edit)
            for index, tree in enumerate(trees):
                tree.random_state, tree._is_member = model.seed(index), True
                tree._adopt_tree(self._schema, self._labels, self.n_outputs_, model[index], **state)
            trees.watch_trees()
            # Several threads may get here at once, and all must end with the same list.
            with _LISTING:
                if "_estimators" not in vars(self):
                    self.__dict__.update(_joined=_models_of(trees), _estimators=trees)
        estimators: list[BaseDecisionTree] = vars(self)["_estimators"]
        return estimators

    @estimators_.setter
    def estimators_(self, trees: list[BaseDecisionTree]) -> None:
        # The list in place may be one that was refused, so it is not read through the property.
        held = vars(self).get("_estimators")
        if trees is not (self.estimators_ if held is None else held):
            self._rejoin(TreeList(trees, self._note_edit))
        self._fitted_model()

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the indices of the rows that it drew, with repeats."""
        model = self._fitted_model()
        counts = map(model.in_bag, range(len(model)))
        return [np.repeat(np.arange(len(drawn), dtype=np.int32), drawn) for drawn in counts]

    def __len__(self) -> int:
        return len(self._fitted_model())

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseDecisionTree]:
        return iter(self.estimators_)

    def apply(self, X: Any) -> np.ndarray:
        """The node number of each row's leaf in each tree: shape (rows, trees)."""
        return self._fitted_model().apply(self._encode(X), self.n_jobs).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A sparse matrix with 1 for each node that a row passes, and the column where each tree starts."""
        model = self._fitted_model()
        return self._paths(X), np.cumsum([0, *(len(model.nodes(tree)) for tree in range(len(model)))])
