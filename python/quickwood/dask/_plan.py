"""How large the samples of a Dask collection are, and which trees and rows go with each."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .._forest.base import Forest
from .._model.checks import is_int
from ._cluster import Worker
from ._survey import Survey

# Each pass reads all the data to give every worker one sample. More samples show the forest more of the rows.
_MAX_PASSES = 8
# Dask starts to spill a worker's data to disk when the process reaches this share of its limit.
_USABLE = 0.7
# A worker's imports and buffers. It is a constant so that the plan, and the forest, are the same on each run.
_IDLE_BYTES = 320_000_000
# The memory that is assumed of a worker that has no limit.
_UNSTATED_LIMIT = 4_000_000_000
# A leaf and its split, with their statistics, and again as they are sent to the client.
_LEAF_BYTES = 64
# A thread's bag, row lists and sort buffers, for each row.
_THREAD_BYTES = 64
# A bootstrap sample holds 1 - 1/e of the distinct rows.
_DISTINCT_SHARE = 0.632


@dataclass
class Plan:
    """Samples of equal size that overlap as little as they can."""

    counts: list[int]
    """The rows in each partition."""
    sample_rows: int
    n_samples: int
    n_trees: int
    seed: int

    def __post_init__(self) -> None:
        self._ends = list(itertools.accumulate(self.counts))

    @property
    def n_rows(self) -> int:
        """The rows in all the partitions."""
        return self._ends[-1]

    def trees(self, sample: int) -> list[int]:
        """The first tree that grows on a sample, and the first that grows on the next."""
        return [self.n_trees * index // self.n_samples for index in (sample, sample + 1)]

    def share(self, sample: int, partition: int) -> int:
        """How many rows a partition gives a sample: its part of the whole, rounded up or down at random."""
        phase = _phase(self.seed, sample, self.n_rows)
        end = self._ends[partition]
        start = end - self.counts[partition]
        drawn_before = (start * self.sample_rows + phase) // self.n_rows
        drawn_after = (end * self.sample_rows + phase) // self.n_rows
        return drawn_after - drawn_before

    def rows(self, sample: int, partition: int) -> np.ndarray:
        """Which of the partition's rows those are. Samples are windows on one shuffle of them."""
        n_rows = self.counts[partition]
        shuffled = np.random.default_rng([self.seed, 0, partition]).permutation(n_rows)
        window = np.roll(shuffled, -(sample * n_rows // self.n_samples))[: self.share(sample, partition)]
        return np.sort(window)


def _phase(seed: int, sample: int, n_rows: int) -> int:
    return int(np.random.default_rng([seed, 1, sample]).integers(n_rows))


def make_plan(
    forest: Forest, found: Survey, workers: list[Worker], sample_rows: int | None, seed: int
) -> Plan:
    """The fewest passes in which a worker holds all the rows or, failing that, the most."""
    n_rows = sum(found.counts)
    n_trees = int(forest.n_estimators)
    for passes in range(1, _MAX_PASSES + 1):
        n_samples = min(n_trees, passes * len(workers))
        trees = math.ceil(n_trees / n_samples)
        size = sample_rows or min(_capacity(worker, forest, found, trees) for worker in workers)
        if size >= n_rows:
            break
    return Plan(found.counts, min(int(size), n_rows), n_samples, n_trees, seed)


def asked_draws(forest: Forest, n_rows: int) -> float | None:
    """`max_samples` as a number of rows, out of this many."""
    if forest.max_samples is None or is_int(forest.max_samples):
        return forest.max_samples
    return forest.max_samples * n_rows


def _capacity(worker: Worker, forest: Forest, found: Survey, trees: int) -> int:
    """How many rows a worker can hold while it grows this many trees on them."""
    limit = worker.memory or _UNSTATED_LIMIT
    n_rows = sum(found.counts)
    usable_bytes = max(_USABLE * limit - _IDLE_BYTES, limit / 10)
    # Cells are held as pieces for other workers, as pieces for this one, joined, and as a table of distinct
    # values. Each also has a rank by column and a rank by row.
    row_bytes = (4 * found.cell_bytes + 8 * found.n_cells) / n_rows
    row_bytes += 32 * (found.n_outputs + 1) + _THREAD_BYTES * worker.threads
    # Trees are bounded by the rows that they see, and perhaps by a number of leaves. Either bound will do.
    leaf_bytes = trees * (_LEAF_BYTES + 32 * (found.n_outputs - 1))
    leaf_rows = forest.min_samples_leaf if is_int(forest.min_samples_leaf) else math.inf
    leaves_per_row = (_DISTINCT_SHARE if forest.bootstrap and forest.max_samples is None else 1) / leaf_rows
    max_leaves = min(
        forest.max_leaf_nodes or math.inf,
        2.0 ** min(forest.max_depth or 64, 64),
        (asked_draws(forest, n_rows) or n_rows) / leaf_rows,
    )
    by_rows = usable_bytes / (row_bytes + leaf_bytes * leaves_per_row)
    return int(max(by_rows, (usable_bytes - leaf_bytes * max_leaves) / row_bytes, 1))
