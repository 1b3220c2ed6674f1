"""Grows each group of trees on a random sample of a Dask collection, whose rows never reach the client."""

import threading
import weakref
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client, Future, get_worker
from scipy import sparse
from sklearn.base import clone

from .._core import Model
from .._forest.base import Forest
from .._model.checks import NONE, check, integers, seed_from
from .._model.predictions import Classifier
from .._model.problem import Problem
from .._model.progress import progress_bar
from .._table import Matrix, Schema
from .._table.learning import find_columns_with_missing
from .._table.precision import Precision
from .._table.targets import read_some_weights
from .._table.union import unite_notes
from ._cluster import Sealed, Worker, cancelling, own_threads, unique, workers
from ._partitions import partitions
from ._plan import Plan, asked_draws, make_plan
from ._survey import ReadOptions, in_partition, survey

Piece = tuple[Any, np.ndarray, np.ndarray | None]
"""Encoded rows, with their targets and weights."""

# A sample takes all of a worker's memory and threads, so one that is given two must take them in turn.
_TURNS: weakref.WeakKeyDictionary[Any, threading.Lock] = weakref.WeakKeyDictionary()


@dataclass
class Job:
    """What every task needs to know."""

    forest: Forest
    schema: Schema
    labels: list[np.ndarray] | None
    plan: Plan

    def encode(self, X: Any, *, owner: str) -> tuple[Schema, Matrix]:
        """The agreed schema, and a partition under it."""
        return self.schema, self.schema.encode(X, owner=owner)


def fit_on_samples(
    client: Client,
    forest: Forest,
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    groups: Any,
    sample_rows: int | None,
) -> None:
    """Fit `forest` on X, y and weights that are Dask collections."""
    forest._check_params()
    check("quickwood.dask.fit", "sample_rows", sample_rows, (NONE, integers(1)))
    _reject_options(forest, groups)
    parts = partitions(client, X, y, sample_weight)
    options = ReadOptions(type(forest).__name__, isinstance(forest, Classifier), forest.categorical_features)
    found, schema = survey(client, parts, options)
    plan = make_plan(forest, found, workers(client), sample_rows, seed_from(forest.random_state))
    job = Job(_for_samples(forest, plan), schema, found.labels, plan)
    shared = dask.delayed(Sealed(job), name=unique("job"), traverse=False)
    models: list[Model] = []
    schemas: list[Schema] = []
    with progress_bar(forest.verbose, plan.n_trees) as report:
        while len(models) < plan.n_samples:
            # Workers may come and go. That changes where a sample is drawn, but not its rows.
            samples = dict(zip(range(len(models), plan.n_samples), workers(client), strict=False))
            with cancelling(client, _start_pass(client, parts, shared, plan, samples)) as futures:
                for future in futures:
                    trees, noted = future.result()
                    models.append(trees)
                    schemas.append(noted)
                    report(sum(map(len, models)))
    state = {"_seed": plan.seed, "_next_tree": plan.n_trees, "_fingerprint": None}
    model = Model.join(models)
    schema = unite_notes(schema, schemas)
    forest._adopt(schema, found.labels, found.n_outputs, _model=model, n_estimators_=len(model), **state)


def _reject_options(forest: Forest, groups: Any) -> None:
    held_out = "Judge the forest on rows that you hold out."
    unsupported = [
        (forest.oob_score, "oob_score", f"it keeps a prediction for every training row. {held_out}"),
        (
            getattr(forest, "quantiles", False),
            "quantiles=True",
            "it keeps the target of every training row. Fit on a sample that fits in memory.",
        ),
        (
            isinstance(forest.n_estimators, str),
            'n_estimators="auto"',
            "it follows the out-of-bag loss of every training row. Give a number of trees.",
        ),
        (
            forest.max_time is not None,
            "max_time",
            "most of the time may go to reading partitions, before any tree grows. Give fewer trees.",
        ),
        (
            groups is not None,
            "groups",
            f"samples are drawn row by row, and there is no out-of-bag score to protect. {held_out}",
        ),
        (
            forest.warm_start and forest.__sklearn_is_fitted__(),
            "warm_start",
            "the classes and levels are agreed afresh. Fit another forest, and join the two with merge.",
        ),
    ]
    for is_asked, option, reason in unsupported:
        if is_asked:
            raise ValueError(f"{option} cannot be used when X is a Dask collection: {reason}")


def _for_samples(forest: Forest, plan: Plan) -> Forest:
    """An unfitted forest whose `max_samples` means on a sample what this one's does on all the rows."""
    local: Forest = clone(forest)
    draws = asked_draws(forest, plan.n_rows)
    if draws is not None and plan.sample_rows < plan.n_rows:
        if draws > plan.sample_rows:
            raise ValueError(
                f"max_samples={forest.max_samples} asks for {draws:,.0f} rows a tree, but a sample has "
                f"{plan.sample_rows:,}. Lower max_samples, or raise sample_rows or the workers' memory limit."
            )
        local.max_samples = draws / plan.sample_rows
    return local


def _start_pass(
    client: Client, parts: list[Delayed], job: Delayed, plan: Plan, samples: dict[int, Worker]
) -> list[Future]:
    """Read the partitions once, and grow trees on one sample for each worker."""
    encoded = [dask.delayed(_encode)(part, partition, job) for partition, part in enumerate(parts)]
    draws = [
        [
            dask.delayed(_draw)(rows, sample, partition, job)
            for partition, rows in enumerate(encoded)
            if plan.share(sample, partition)
        ]
        for sample in samples
    ]
    shared, *pieces = client.compute([job, *(piece for sample in draws for piece in sample)])
    futures = []
    for (sample, worker), wanted in zip(samples.items(), draws, strict=True):
        own = pieces[: len(wanted)]
        pieces = pieces[len(wanted) :]
        where = {"workers": [worker.address], "allow_other_workers": True}
        futures.append(client.submit(_grow, sample, shared, *own, key=unique("trees"), **where))
    return futures


def _encode(part: tuple[Any, ...], partition: int, sealed: Sealed) -> Piece:
    job = sealed.open()
    X, y, *weights = part
    with in_partition(partition):
        owner = type(job.forest).__name__
        has_classes = job.labels is not None
        read = Problem.read(
            X, y, None, owner=owner, has_classes=has_classes, learn_table=job.encode, labels=job.labels
        )
        return read.by_row, read.y, read_some_weights(weights[0], len(read.y)) if weights else None


def _draw(rows: Piece, sample: int, partition: int, sealed: Sealed) -> Piece:
    plan = sealed.open().plan
    matrix, y, weights = rows
    counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if len(counted) != plan.counts[partition]:
        raise ValueError(
            f"Partition {partition} had {plan.counts[partition]} rows, and now has {len(counted)}. A fit "
            "reads the data several times, so it must not change meanwhile: save it, or call .persist()."
        )
    drawn = counted[plan.rows(sample, partition)]
    return matrix[drawn], y[drawn], None if weights is None else weights[drawn]


def _grow(sample: int, sealed: Sealed, *pieces: Piece) -> tuple[Model, Schema]:
    """A sample's trees, and the notes on its rows in a schema without columns."""
    job: Job = sealed.open()
    with _TURNS.setdefault(get_worker(), threading.Lock()):
        forest: Forest = clone(job.forest).set_params(n_jobs=own_threads())
        problem = _join(job, pieces)
        draws = forest._weigh_and_plan(problem, None)
        is_plain = problem.weights is None and getattr(forest, "class_sampling", None) is None
        if draws is not None and is_plain and job.plan.sample_rows < job.plan.n_rows:
            # A bootstrap of the sample would repeat rows far more often than as many draws from the whole.
            draws["replace"] = False
        growth = forest._growth(problem)
        training = forest._rank(problem)
        trees = job.plan.trees(sample)
        model = training.fit_forest(growth, draws, job.plan.seed, trees, forest.n_jobs, lambda trees: None)
        precision = Precision(
            problem.matrix.dtype == np.float32, tuple(training.merged_splits(model, forest.n_jobs))
        )
        notes = Schema(
            job.schema.n_features,
            columns_with_missing=find_columns_with_missing(problem.matrix),
            precision=precision,
            rarities=problem.rarities,
        )
        # The rows that each tree drew were numbered within the sample.
        return model.without_origins(), notes


def _join(job: Job, pieces: tuple[Piece, ...]) -> Problem:
    matrices, ys, weights = zip(*pieces, strict=True)
    matrix = (
        sparse.vstack(matrices, format="csc") if sparse.issparse(matrices[0]) else np.concatenate(matrices)
    )
    joined = None if weights[0] is None else np.concatenate(weights)
    return Problem(job.schema, matrix, np.concatenate(ys), job.labels, joined)
