"""What all forests share: the course of a fit, and how each tree's rows are drawn."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._core import Explainer, Model
from .._explain.native import explainer
from .._explain.proximity import MeasuresProximity
from .._explain.shap import ExplainsPredictions
from .._model.checks import BOOL, NONE, Constraint, floats, integers, is_int, one_of, seed_from
from .._model.docstrings import Attribute
from .._model.estimator import native
from .._model.parameters import parameter
from .._model.problem import Problem, by_class
from .._model.progress import progress_bar
from .._model.recoding import recoded
from .._show import ShowsForest
from .._table import read_groups
from .._table.warning import warn
from .importances import MeasuresImportance
from .members import HasMembers
from .out_of_bag import OutOfBagAttribute, check_scorable, out_of_bag_state

_ROW_PREDICTIONS = ("oob_prediction_", "oob_decision_function_")


@dataclass(eq=False, repr=False)
class Forest(ShowsForest, ExplainsPredictions, MeasuresProximity, MeasuresImportance, HasMembers):
    """Many trees, each grown on its own random draw of rows and features.

    Besides `_model`, a fit leaves three private attributes:

    - `_seed` and `_next_tree`: a tree's randomness follows from the seed and its number, so a warm start goes
      on from these.
    - `_fingerprint`: a checksum of the training rows, or None unless all the trees grew on the same rows.
    """

    n_estimators: int | str = parameter(
        100,
        accepts=(integers(1), one_of("auto")),
        type='int or "auto"',
        doc='The number of trees. "auto" adds trees until the out-of-bag loss stops falling, up to 1,000.',
    )
    _: KW_ONLY
    bootstrap: bool = parameter(
        True,
        accepts=(BOOL,),
        type="bool",
        doc="Whether each tree grows on a random sample of the rows, drawn in proportion to their weights. "
        "If False, every tree gets all the rows with their weights.",
    )
    replace: bool = parameter(
        True,
        accepts=(BOOL,),
        type="bool",
        doc="Whether rows are drawn with replacement. If False, each tree draws 63.2% of the rows, unless "
        "`max_samples` says otherwise.",
    )
    max_samples: float | None = parameter(
        None,
        accepts=(NONE, integers(1), floats(0.0, math.inf, closed="neither", or_int=False)),
        type="int, float or None",
        doc="The number of rows drawn for each tree. A float is a fraction of all rows.",
    )
    oob_score: bool | Callable[..., Any] = parameter(
        False,
        accepts=(BOOL, Constraint("a callable", callable)),
        type="bool or callable",
        doc="Whether to score the forest out of bag: each training row is predicted by the trees that did "
        "not see it. This sets the attributes that start with `oob`. A function `metric(y, predicted)` "
        "replaces the usual score.",
    )
    warm_start: bool = parameter(
        False,
        accepts=(BOOL,),
        type="bool",
        doc="Whether `fit` keeps the trees of the last fit, and adds more up to `n_estimators`.",
    )
    verbose: int = parameter(
        0, accepts=(integers(0), BOOL), type="int", doc="Above 0, `fit` shows a progress bar."
    )

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("n_estimators_", "int", 'The number of trees. See `n_estimators="auto"` and `max_time`.'),
        Attribute("estimators_samples_", "list of ndarray"),
    )
    oob_score_ = OutOfBagAttribute()
    oob_report_ = OutOfBagAttribute()
    _measured: ClassVar[tuple[str, ...]] = ("oob_score_", "oob_report_", *_ROW_PREDICTIONS)
    # Code that routes `groups` to a splitter must run as with scikit-learn's forests, which take none.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict of columns. Text, categories, dates and
            missing values need no preprocessing.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Class labels for a classifier, and numbers for a regressor.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. A row with weight 0 is left out.
        groups : array-like of shape (n_rows,), optional
            A group label for each row, such as a patient's id. Each tree then draws whole groups, so
            out-of-bag scores measure how well the forest does on new groups.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups, self._rank)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, rank: Callable[[Problem], Any]) -> Self:
        """The one fit path. `rank` gives a `Training`, or what stands in for one on a cluster."""
        self._check_params()
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported. Use y.toarray().")
        earlier = self._fitted_model() if self.warm_start and self.__sklearn_is_fitted__() else None
        n_wanted = self.n_estimators if earlier is None else self._count_new_trees(len(earlier))
        measuring_option = self._measuring_option()
        if n_wanted == 0 and measuring_option is None:
            return self

        problem = self._read(X, y, sample_weight, as_before=earlier is not None)
        if earlier is not None and problem.n_outputs != self.n_outputs_:
            raise ValueError(f"y has {problem.n_outputs} outputs, but the forest has {self.n_outputs_}.")
        if self.oob_score and not callable(self.oob_score):
            check_scorable(problem)
        draws = self._weigh_and_plan(problem, groups)
        growth = self._growth(problem)
        training = rank(problem)

        seed = seed_from(self.random_state)
        first_tree = 0
        models = []
        if earlier is not None:
            first_tree = vars(self)["_next_tree"]
            if not is_int(self.random_state):
                seed = vars(self)["_seed"]
            if measuring_option and training.fingerprint() != vars(self)["_fingerprint"]:
                raise ValueError(
                    f"{measuring_option} needs all the trees to be grown on the same rows, but warm_start is "
                    f"adding to trees from other data or other bins. Set {measuring_option}=False, or fit "
                    "afresh."
                )
            models.append(recoded(earlier, self._schema, problem.schema, self.n_jobs))

        with progress_bar(self.verbose, None if isinstance(n_wanted, str) else n_wanted) as report:
            if isinstance(n_wanted, str):
                rows = native(problem.by_row)
                models.append(training.fit_steady_forest(growth, draws, seed, rows, self.n_jobs, report))
            elif n_wanted > 0:
                trees = [first_tree, first_tree + n_wanted]
                models.append(training.fit_forest(growth, draws, seed, trees, self.n_jobs, report))
            model = Model.join(models)
            n_grown = len(model) - len(earlier or ())
            report(n_grown)

        # Asked last, so that on a cluster no worker waits for another to rank the rows.
        fingerprint: int | None = training.fingerprint()
        if earlier is not None and fingerprint != vars(self)["_fingerprint"]:
            fingerprint = None
        schema = problem.schema_of(model, training, self.n_jobs)
        del training  # Frees the ranks before the measurements take their own memory.
        state = self._measure(explainer(self, model), problem)
        state.update(_model=model, _seed=seed, _next_tree=first_tree + n_grown, _fingerprint=fingerprint)
        self._adopt(schema, problem.labels, problem.n_outputs, n_estimators_=len(model), **state)
        return self

    def _count_new_trees(self, n_trees: int) -> int:
        """How many trees a warm start adds to `n_trees`."""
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
        """Apply `class_weight` to the problem, and return how rows are drawn, or None if they are not."""
        class_weight = getattr(self, "class_weight", None)
        class_sampling = getattr(self, "class_sampling", None)
        is_by_sample = isinstance(class_weight, str) and class_weight == "balanced_subsample"
        balance_bags = bool(self.bootstrap) and is_by_sample
        problem.weigh_classes(None if balance_bags else class_weight, by_weight=True)
        if not self.bootstrap:
            self._reject_sampling_options(class_sampling, groups)
            return None
        if class_sampling is not None and class_weight is not None and not balance_bags:
            raise ValueError(
                "class_weight sets how often each class is drawn, and so does class_sampling. Give only one: "
                "class_sampling={label: rows} can draw any numbers."
            )
        class_rows = None
        if isinstance(class_sampling, Mapping) and problem.labels is not None:
            class_rows = by_class(class_sampling, problem.labels[0], "class_sampling", integers(0))
        return {
            "replace": bool(self.replace),
            "rows": self.max_samples if is_int(self.max_samples) else None,
            "share": self.max_samples,
            "class_rule": class_sampling if isinstance(class_sampling, str) else None,
            "class_rows": class_rows,
            "groups": None if groups is None else read_groups(groups, len(problem.y)),
            "balance_bags": balance_bags,
        }

    def _reject_sampling_options(self, class_sampling: Any, groups: Any) -> None:
        """Raise if an option is set that has no meaning with `bootstrap=False`."""
        if self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. "
                "Either switch to `bootstrap=True` or set `max_sample=None`."
            )
        options = {
            "replace=False": not self.replace,
            "class_sampling": class_sampling is not None,
            "groups": groups is not None,
            'n_estimators="auto"': isinstance(self.n_estimators, str),
        }
        for option, is_set in options.items():
            if is_set:
                raise ValueError(f"{option} needs bootstrap=True: with bootstrap=False no rows are drawn.")

    def _measuring_option(self) -> str | None:
        """The name of a parameter that gives `_measure` work to do, if one is set."""
        return "oob_score" if self.oob_score else None

    def _measure(self, core: Explainer, problem: Problem) -> dict[str, Any]:
        """The fitted attributes that come from passing the training rows through the finished forest."""
        if not self.oob_score:
            return {}
        return out_of_bag_state(core, problem, self.oob_score if callable(self.oob_score) else None)

    def _without_training_data(self) -> dict[str, Any]:
        state = super()._without_training_data()
        if self._fitted_model().holds_rows():
            state["_fingerprint"] = None  # The rows that each tree drew can no longer be told.
        return {name: value for name, value in state.items() if name not in _ROW_PREDICTIONS}

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the indices of the training rows that it drew, with repeats."""
        model = self._fitted_model()
        draw_counts = (model.in_bag(tree) for tree in range(len(model)))
        return [np.repeat(np.arange(len(counts), dtype=np.int32), counts) for counts in draw_counts]

    def apply(self, X: Any) -> np.ndarray:
        """Return the index of the leaf that each row of X reaches in each tree: (n_rows, n_trees)."""
        return self._fitted_model().apply(self._encode(X), self.n_jobs).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return the nodes that each row of X visits, in all the trees.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            Holds 1 where a row visits a node.
        starts : ndarray of shape (n_trees + 1,)
            The nodes of tree `i` are the columns `starts[i]:starts[i + 1]`.
        """
        model = self._fitted_model()
        node_counts = [len(model.nodes(tree)) for tree in range(len(model))]
        return self._paths(X), np.cumsum([0, *node_counts])
