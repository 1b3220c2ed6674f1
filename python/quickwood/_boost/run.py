"""One call of `fit`, from the moment that its rows are read, and how it is handed to the core."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core import Booster, Model
from .._model.estimator import native
from .._model.problem import Problem
from .baseline import init_scores
from .losses import CustomLoss, Loss
from .validation import Split, Table

Curves = dict[str, list[float]]
"""A loss or a score by round, for the "training" rows and the "validation" rows."""


class Stopping(NamedTuple):
    """How a fit stops early."""

    patience: int
    """The number of rounds without improvement that ends the fit."""
    validation_size: float | None
    """The number or fraction of rows to hold out, or None to watch the training rows."""
    scoring: Any = "loss"

    @property
    def uses_scorer(self) -> bool:
        """Whether a scorer is watched, and not the loss."""
        return not (isinstance(self.scoring, str) and self.scoring == "loss")


@dataclass
class Run:
    """What a fit has settled before its first round."""

    split: Split
    loss: Loss
    n_outputs: int
    """The number of columns that `predict` will give."""
    stopping: Stopping | None
    seed: int
    earlier: Model | None
    """In a warm start, the trees so far, with their levels numbered as in the new rows."""
    earlier_losses: Curves
    init: Any
    """The fitted `init` estimator, if there is one."""
    has_bias: bool
    """False if `init` takes the place of the best constant."""
    custom_loss: CustomLoss | None

    @property
    def core_stops(self) -> bool:
        """Whether early stopping watches a loss that the core measures."""
        return self.stopping is not None and not self.stopping.uses_scorer and self.custom_loss is None

    def continues(self, booster: Booster) -> bool:
        """Whether this is a warm start that watches the same rows as the fit before it."""
        return _continues(self.earlier_losses[self.split.watched], booster.losses()[self.split.watched])

    def make_booster(self, options: dict[str, Any], n_jobs: int | None) -> Booster:
        """The core's trainer. `options` are those of its options that the estimator's parameters decide."""
        split = self.split
        training = self._core_rows(split.training, split.training_table, n_jobs)
        training.update(categorical=split.training.categorical, ignored=split.training.identifiers)
        validation = None
        if split.validation is not None and split.validation_table is not None:
            validation = self._core_rows(split.validation, split.validation_table, n_jobs)

        patience = self.stopping.patience if self.stopping is not None and self.core_stops else None
        earlier_losses = [] if patience is None else self.earlier_losses[split.watched]
        options = {
            **options,
            "loss": self.loss.name,
            "quantiles": list(self.loss.quantiles),
            "power": self.loss.power,
            "seed": self.seed,
            "bias": self._bias(),
            "earlier": self.earlier,
            "patience": patience,
            "earlier_losses": earlier_losses[:-1],
        }
        booster = Booster(training, validation, options, n_jobs)
        if earlier_losses and not self.continues(booster):
            # Losses on other rows say nothing about when to stop on these.
            booster.forget_earlier_losses()
        return booster

    def _core_rows(self, problem: Problem, table: Table, n_jobs: int | None) -> dict[str, Any]:
        """Training or validation rows as the core takes them."""
        start = None if self.earlier is None else self.earlier.tree_sums(native(problem.by_row), n_jobs)
        if self.init is not None:
            from_init = init_scores(self.init, table.take(), problem.labels)
            start = from_init if start is None else start + from_init
        x = native(problem.matrix)
        return {"x": x, "y": problem.outcomes, "weights": problem.weights, "start": start}

    def _bias(self) -> list[float] | None:
        """The scores before the first tree, or None to leave them to the core."""
        if self.earlier is not None:
            return None
        n_classes = self.split.training.n_classes
        if not self.has_bias:
            return [0.0] * (n_classes if n_classes > 2 else 1)
        if self.custom_loss is not None and n_classes == 0:
            return self.custom_loss.best_constants()
        return None

    def whole_curves(self, losses: Curves) -> Curves:
        """The losses of this run, after those of the earlier fits if they were on the same rows."""
        curves = {}
        for rows, earlier in self.earlier_losses.items():
            later = losses.get(rows, [])
            curves[rows] = earlier + later[1:] if _continues(earlier, later) else later
        return curves


def _continues(earlier: list[float], later: list[float]) -> bool:
    """Whether one curve of losses starts where another ends, as it does with the same rows and loss."""
    return bool(earlier and later) and math.isclose(earlier[-1], later[0], rel_tol=1e-9)
