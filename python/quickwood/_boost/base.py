"""What all boosters share: their common parameters, and the course of a fit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from .._core import Booster, Model
from .._model import parameters
from .._model.checks import BOOL, NONE, POSITIVE, floats, integers, seed_from
from .._model.docstrings import Attribute
from .._model.parameters import parameter
from .._model.problem import Problem, warn_if_column_vector
from .._model.progress import progress_bar
from .._model.recoding import recoded
from .._table import read_groups
from .._table.warning import warn
from .losses import CustomLoss, Loss, check_curvature
from .report import make_report
from .results import BoostingResults
from .run import Curves, Run, Stopping
from .scoring import ScorerWatcher
from .validation import Split, Table, split_off, with_given_rows
from .watching import CustomLossWatcher, Watcher

SCORE_ATTRIBUTES = {"training": "train_score_", "validation": "validation_score_"}
# How long the core grows trees between two updates of the progress bar.
_PROGRESS_SECONDS = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class Boosting(BoostingResults):
    """Fits trees in rounds, each to the gradients of the loss that the rounds before it have left."""

    learning_rate: float = parameter(
        0.1,
        accepts=(POSITIVE,),
        type="float",
        doc="The factor on each tree's values. A lower rate needs more rounds, and often predicts better.",
    )
    subsample: float = parameter(
        1.0,
        accepts=(floats(0.0, 1.0, closed="right"),),
        type="float",
        doc="The fraction of the rows that each round is fitted on, drawn without replacement.",
    )
    warm_start: bool = parameter(
        False,
        accepts=(BOOL,),
        type="bool",
        doc="Whether `fit` keeps the rounds of the last fit, and adds to them. On the same data, this gives "
        "the same model as fitting all the rounds at once.",
    )
    max_time: float | None = parameter(
        None,
        accepts=(POSITIVE, NONE),
        type="float or None",
        doc="Start no new round after this many seconds of `fit`. There is always at least one round.",
    )
    categorical_features: Any = parameters.CATEGORICAL_FEATURES.field("from_dtype")
    unseen: str = parameters.UNSEEN.field("warn")
    n_jobs: int | None = parameters.N_JOBS.field(None)
    random_state: Any = parameters.RANDOM_STATE.field(None)
    verbose: int = parameter(
        0,
        accepts=(integers(0), BOOL),
        type="int",
        doc="Above 0, `fit` shows a progress bar with the training and validation losses.",
    )
    # Each family declares this with its own default.
    tol: float

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute(
            "report_",
            "ClassReport or NumberReport",
            "The errors on the validation rows if there were any, and otherwise on the training rows, with "
            "the loss after each round. Print it, or call its `plot()`.",
        ),
    )
    # The names of the parameter that limits the rounds, and of the attribute that counts them.
    _rounds_parameter: ClassVar[str]
    _rounds_attribute: ClassVar[str]
    _takes_several_outputs: ClassVar[bool] = False
    # Code that routes `groups` to a splitter must run as with scikit-learn's boosters, which take none.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": False}

    def _choose_loss(self, problem: Problem) -> Loss:
        """The loss that the parameters ask for, checked against the targets."""
        raise NotImplementedError

    def _choose_stopping(self, problem: Problem, has_validation: bool) -> Stopping | None:
        """How the fit stops early, if it does. `has_validation` says whether `X_val` was given."""
        raise NotImplementedError

    def _tree_options(self, problem: Problem) -> dict[str, Any]:
        """The core's options "histogram" and "exact", of which one is None."""
        raise NotImplementedError

    def _fit_init(self, split: Split) -> Any:
        """The `init` estimator, fitted on the rows that are not held out, or None if there is none."""
        return None

    def _fits_bias(self) -> bool:
        """Whether the first tree corrects the best constant."""
        return True

    def _history(self, run: Run, losses: Curves, scores: Curves | None) -> dict[str, Any]:
        """The family's own fitted attributes, from this run's losses, and its scores if it had a watcher."""
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        validation: tuple[Any, Any, Any] | None = None,
        monitor: Callable[..., Any] | None = None,
    ) -> Self:
        """The one fit path. `validation` is `X_val`, `y_val` and `sample_weight_val`."""
        started = time.monotonic()
        self._check_params()
        is_warm = bool(self.warm_start) and self.__sklearn_is_fitted__()
        n_wanted = self._count_new_rounds(self._n_rounds if is_warm else 0)
        run = self._prepare(X, y, sample_weight, groups, validation, is_warm)
        if n_wanted == 0:
            return self

        options = {"learning_rate": self.learning_rate, "subsample": self.subsample, "tol": self.tol}
        booster = run.make_booster({**options, **self._tree_options(run.split.training)}, self.n_jobs)
        deadline = math.inf if self.max_time is None else started + self.max_time
        state = self._grow(run, booster, n_wanted, deadline, monitor)
        if state is None:
            return self  # The earlier fit stopped early, and these are the same rows.

        on_validation = run.split.validation is not None
        judged = run.split.validation or run.split.training
        schema = run.split.training.schema_of(state["_model"], booster, self.n_jobs)
        state["report_"] = make_report(
            state["_model"],
            judged.labels,
            judged.y,
            judged.weights,
            booster.finish(),
            on_validation=on_validation,
            losses=state["_losses"],
            loss_name=run.loss.name,
            quantiles=run.loss.predicted_quantiles,
        )
        self._adopt(schema, judged.labels, run.n_outputs, **state)
        return self

    def _count_new_rounds(self, n_earlier: int) -> int:
        name = self._rounds_parameter
        n_rounds = int(getattr(self, name))
        if n_rounds < n_earlier:
            raise ValueError(
                f"{name}={n_rounds} must be larger than or equal to {self._rounds_attribute}={n_earlier} "
                "when warm_start==True, which keeps the rounds that are already fitted."
            )
        if n_rounds == n_earlier:
            warn(
                f"A warm start grows the model to {name}={n_rounds} rounds in all, and it has that many "
                f"already, so this fit changes nothing. Raise {name} to add rounds."
            )
        return n_rounds - n_earlier

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        validation: tuple[Any, Any, Any] | None,
        is_warm: bool,
    ) -> Run:
        """Read and check the rows, and set the validation rows apart."""
        problem = self._read(X, y, sample_weight, as_before=is_warm)
        if not self._takes_several_outputs:
            self._check_one_output(y, problem)
        problem.weigh_classes(getattr(self, "class_weight", None), by_weight=False)
        group_codes = None if groups is None else read_groups(groups, len(problem.y))
        loss = self._choose_loss(problem)
        n_outputs = loss.count_outputs(problem)
        stopping = self._choose_stopping(problem, has_validation=validation is not None)
        earlier = self._earlier_model(problem, loss, n_outputs) if is_warm else None
        # A warm start keeps its seed, or it would train on the rows that were held out before.
        seed = self._seed if is_warm else seed_from(self.random_state)

        split = Split(problem, Table(X), is_weighted=problem.weights is not None)
        if validation is not None:
            split = with_given_rows(split, *validation, owner=type(self).__name__, unseen=self.unseen)
        elif stopping is not None and stopping.validation_size is not None:
            split = split_off(split, stopping.validation_size, group_codes, seed)
        split.training.warn_if_aggregated()
        if is_warm and split.held_out is not None:
            self._warn_if_nothing_was_held_out()

        return Run(
            split=split,
            loss=loss,
            n_outputs=n_outputs,
            stopping=stopping,
            seed=seed,
            earlier=earlier,
            earlier_losses=self._losses if is_warm else {"training": [], "validation": []},
            init=self._init if is_warm else self._fit_init(split),
            has_bias=self._fits_bias(),
            custom_loss=None if loss.function is None else CustomLoss(loss.function, split.training),
        )

    def _warn_if_nothing_was_held_out(self) -> None:
        # A model from Rust, or a scorer's copy, has neither curve, and nothing is known of its rows.
        if self._losses["training"] and not self._losses["validation"]:
            warn(
                "Early stopping holds rows out of this warm start, but the earlier rounds were fitted on all "
                "of their rows. If X repeats those rows, the validation scores are too good, and the fit "
                "stops too late. Validate on new rows, or fit afresh with early stopping."
            )

    def _check_one_output(self, y: Any, problem: Problem) -> None:
        if problem.n_outputs > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {problem.n_outputs} columns. Of the boosters, only "
                "HistGradientBoostingRegressor takes several. For the others, use sklearn.multioutput."
            )
        warn_if_column_vector(y)

    def _earlier_model(self, problem: Problem, loss: Loss, n_outputs: int) -> Model:
        """The trees that a warm start goes on from."""
        advice = "Fit afresh, with warm_start=False."
        if n_outputs != self.n_outputs_:
            raise ValueError(
                f"This fit has {n_outputs} outputs or quantiles, but the earlier trees have "
                f"{self.n_outputs_}. {advice}"
            )
        if not loss.can_follow(self._loss_name):
            raise ValueError(
                f"The {loss.name} loss cannot add to trees that were fitted with the {self._loss_name} loss, "
                f"since only one of them works on the logarithm of the prediction. {advice}"
            )
        return recoded(self._model, self._schema, problem.schema, self.n_jobs)

    def _grow(
        self, run: Run, booster: Booster, n_wanted: int, deadline: float, monitor: Callable[..., Any] | None
    ) -> dict[str, Any] | None:
        """Grow rounds until there are enough or something stops them. Returns `_state`, if any were grown."""
        watcher = self._make_watcher(run, booster)
        is_stopped = booster.is_stopped if watcher is None else watcher.is_stopped
        shown = None if monitor is None else self._unfinished(run)
        returns_each_round = any(hook is not None for hook in (run.custom_loss, watcher, monitor))

        n_grown = 0
        with progress_bar(self.verbose, n_wanted, unit="round") as show:
            while n_grown < n_wanted and not is_stopped():
                if run.custom_loss is not None:
                    gradients, hessians = run.custom_loss.derivatives(booster.scores(False))
                    if n_grown == 0 and run.earlier is None:
                        check_curvature(gradients, hessians)
                    booster.set_gradients(gradients, hessians)
                seconds = min(deadline - time.monotonic(), _PROGRESS_SECONDS if self.verbose else math.inf)
                n_grown += booster.grow(
                    1 if returns_each_round else n_wanted - n_grown,
                    None if seconds == math.inf else max(seconds, 0.0),
                )
                if watcher is not None:
                    watcher.record_round()
                if self.verbose:
                    show(n_grown, **_last_losses(booster.losses()))
                if monitor is not None and self._call_monitor(monitor, shown, run, booster):
                    break
                if time.monotonic() >= deadline:
                    break
        return self._state(run, booster, None if watcher is None else watcher.curves) if n_grown else None

    def _make_watcher(self, run: Run, booster: Booster) -> Watcher | None:
        """What decides when to stop early, unless the core does."""
        if run.stopping is None or run.core_stops:
            return None
        earlier = self._earlier_scores(run)
        if run.stopping.uses_scorer:
            return ScorerWatcher(run, booster, self.tol, earlier, self._unfinished(run))
        return CustomLossWatcher(run, booster, self.tol, earlier)

    def _earlier_scores(self, run: Run) -> Curves:
        """In a warm start, the scores that the last fit gave the training and validation rows."""
        attributes = {} if run.earlier is None else vars(self)
        return {
            rows: [score for score in attributes.get(name, ()) if not math.isnan(score)]
            for rows, name in SCORE_ATTRIBUTES.items()
        }

    def _unfinished(self, run: Run) -> Self:
        """A copy for callbacks, with this fit's columns and classes. `self` waits for the fit to succeed."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        problem = run.split.training
        copy._adopt(problem.schema, problem.labels, run.n_outputs, **self._settings(run))
        return copy

    def _call_monitor(self, monitor: Callable[..., Any], copy: Any, run: Run, booster: Booster) -> bool:
        """Bring the unfinished copy up to date and show it to `monitor`. True if that asks to stop."""
        vars(copy).update(self._state(run, booster))
        vars(copy).pop("_estimators", None)
        index = copy._n_rounds - 1
        variables = {"i": index, "raw_predictions": booster.scores(False) * copy._score_scale}
        return bool(monitor(index, copy, variables))

    def _settings(self, run: Run) -> dict[str, Any]:
        """The part of the fitted state that is known before the first round."""
        settings = {
            "_seed": run.seed,
            "_loss_name": run.loss.name,
            "_quantiles": run.loss.predicted_quantiles,
            "_learning_rate": float(self.learning_rate),
        }
        return settings if run.init is None else {**settings, "_init": run.init}

    def _state(self, run: Run, booster: Booster, scores: Curves | None = None) -> dict[str, Any]:
        """The fitted attributes after the rounds so far, but for the report."""
        losses = booster.losses()
        return {
            "_model": booster.model(),
            "_losses": run.whole_curves(losses),
            **self._settings(run),
            **self._history(run, losses, scores),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_outputs
        return tags


def _last_losses(losses: Curves) -> dict[str, float]:
    return {f"{rows} loss": losses[rows][-1] for rows in ("training", "validation") if losses.get(rows)}
