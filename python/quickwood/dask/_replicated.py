"""Grows ranges of trees on workers that each hold all the rows."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client, Future, wait
from scipy import sparse
from sklearn.base import clone

from .._core import Model, Training
from .._forest.base import Forest
from .._model.estimator import native
from .._model.problem import Problem
from ._cluster import aligned, cancelling, own_threads, send, unique, workers

# More tasks even out the threads' loads, and each costs a few passes over the rows.
_TASKS_PER_THREAD = 16
# Under `max_time`, the trees of tasks that end too late are wasted.
_MAX_TIMED_TREES = 4


class Rows:
    """The training rows on one worker, ranked by the first task that needs them."""

    def __init__(self, forest: Forest, problem: Problem) -> None:
        self.forest = forest
        self.problem = problem
        self._lock = threading.Lock()
        self._training: Training | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.forest, self.problem)

    def training(self) -> Training:
        """The ranked rows."""
        with self._lock:
            if self._training is None:
                matrix: Any = self.problem.matrix
                if sparse.issparse(matrix):
                    matrix.data = aligned(matrix.data)
                else:
                    matrix = aligned(matrix)
                y = aligned(self.problem.y)
                weights = aligned(self.problem.weights)
                self.problem = replace(self.problem, matrix=matrix, y=y, weights=weights)
                # The worker's other tasks are waiting for the lock, so their threads are free.
                self._training = clone(self.forest).set_params(n_jobs=own_threads())._rank(self.problem)
            return self._training


@dataclass
class Recipe:
    """How each tree is grown."""

    growth: dict[str, Any]
    draws: dict[str, Any] | None
    seed: int

    def aligned_draws(self) -> dict[str, Any] | None:
        """The options of drawing rows, as the core can read them after they have crossed the network."""
        return None if self.draws is None else {**self.draws, "groups": aligned(self.draws["groups"])}


def _grow(trees: range, rows: Rows, recipe: Recipe) -> Model:
    # One thread, since a worker runs as many tasks at once as it has threads.
    return rows.training().fit_forest(
        recipe.growth, recipe.aligned_draws(), recipe.seed, [trees.start, trees.stop], 1, lambda trees: None
    )


def _grow_until_steady(rows: Rows, recipe: Recipe) -> Model:
    training = rows.training()
    matrix = native(rows.problem.by_row)
    return training.fit_steady_forest(
        recipe.growth, recipe.aligned_draws(), recipe.seed, matrix, own_threads(), lambda trees: None
    )


def _fingerprint(rows: Rows) -> int:
    return rows.training().fingerprint()


def _merged_splits(rows: Rows, model: Model) -> list[tuple[int, float]]:
    return rows.training().merged_splits(model, 1)


class RemoteTraining:
    """Stands in for `_core.Training` in a forest's fit."""

    def __init__(self, client: Client, forest: Forest, problem: Problem) -> None:
        self._client = client
        self._rows = send(client, "rows", Rows(clone(forest), replace(problem)))

    def fingerprint(self) -> int:
        """A checksum of the rows."""
        return int(self._client.submit(_fingerprint, self._rows, key=unique("fingerprint")).result())

    def merged_splits(self, model: Model, n_jobs: int | None) -> list[tuple[int, float]]:
        """The columns that the model splits between values that float32 merges."""
        sent = send(self._client, "model", model)
        return list(self._client.submit(_merged_splits, self._rows, sent, key=unique("merged")).result())

    def fit_forest(
        self,
        growth: dict[str, Any],
        draws: dict[str, Any] | None,
        seed: int,
        trees: Sequence[int],
        n_jobs: int | None,
        progress: Callable[[int], Any],
    ) -> Model:
        """The trees from `trees[0]` up to `trees[1]`, or as many from the first on as `max_time` allows."""
        recipe = send(self._client, "recipe", Recipe(growth, draws, seed))
        indices = range(*trees)
        n_tasks = _TASKS_PER_THREAD * sum(worker.threads for worker in workers(self._client))
        size = math.ceil(len(indices) / n_tasks)
        deadline = None
        if growth["max_time"] is not None:
            size = min(size, _MAX_TIMED_TREES)
            deadline = time.monotonic() + growth["max_time"]
        ranges = (indices[start : start + size] for start in range(0, len(indices), size))
        models: list[Model] = []
        while batch := list(itertools.islice(ranges, n_tasks)):
            with cancelling(self._client, self._submit(batch, recipe)) as futures:
                while futures:
                    # A task's own clock starts after this one, so trees that arrive in time are whole.
                    seconds_left = None if deadline is None or not models else deadline - time.monotonic()
                    if seconds_left is not None and seconds_left <= 0:
                        return models[0]
                    try:
                        # A timeout inside `result` can cancel a gather that the client shares, which
                        # breaks every later call of the client.
                        wait(futures[0], timeout=seconds_left)
                    except TimeoutError:
                        if seconds_left is None:
                            raise
                        return models[0]
                    models = [Model.join([*models, futures[0].result()])]
                    del futures[0]
                    progress(len(models[0]))
        return models[0]

    def _submit(self, ranges: list[range], recipe: Future) -> list[Future]:
        # As one group, Dask hands them to whichever worker is idle, and not only to those that have the rows.
        name = unique("trees")
        keys = [(name, trees.start) for trees in ranges]
        return list(self._client.map(_grow, ranges, key=keys, rows=self._rows, recipe=recipe))

    def fit_steady_forest(
        self,
        growth: dict[str, Any],
        draws: dict[str, Any] | None,
        seed: int,
        x: Any,
        n_jobs: int | None,
        progress: Callable[[int], Any],
    ) -> Model:
        """Trees until the out-of-bag loss is steady. Each step needs the last, so one worker does all."""
        recipe = send(self._client, "recipe", Recipe(growth, draws, seed))
        future = self._client.submit(_grow_until_steady, self._rows, recipe, key=unique("trees"))
        model: Model = future.result()
        return model
