"""What both kinds of fit need of a cluster: its workers, their threads, and a way to send them things."""

import contextlib
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, Future, get_worker

# Long enough for a cluster that scales on demand to start a machine.
_PATIENCE = "10 minutes"


class Worker(NamedTuple):
    """One worker. Its memory limit is in bytes, or None."""

    address: str
    threads: int
    memory: int | None


def workers(client: Client) -> list[Worker]:
    """The cluster's workers, as soon as it has any."""
    while not (found := client.scheduler_info(n_workers=-1)["workers"]):
        client.submit(int, pure=False).result(_PATIENCE)  # a task is what makes a cluster scale up from zero
    return [Worker(address, one["nthreads"], one["memory_limit"] or None) for address, one in found.items()]


def own_threads() -> int:
    """The number of threads of the worker that runs this task."""
    return int(get_worker().state.nthreads)


def unique(name: str) -> str:
    """A name for tasks, which spares Dask from hashing their arguments."""
    return f"quickwood-{name}-{uuid.uuid4().hex}"


class Sealed:
    """Hides a value from Dask, which would take lists, dicts and dataclasses apart to look for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        """The value."""
        return self.value


def send(client: Client, name: str, value: Any) -> Future:
    """A value that each worker fetches once. Unlike scattered data, it outlives the workers that hold it."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
        return client.submit(Sealed.open, Sealed(value), key=unique(name))


@contextlib.contextmanager
def cancelling(client: Client, futures: list[Future]) -> Iterator[list[Future]]:
    """Cancels the futures that are unfinished at the end, so that a failed fit leaves the cluster idle."""
    try:
        yield futures
    finally:
        if unfinished := [future for future in futures if not future.done()]:
            client.cancel(unfinished)


def aligned(array: Any) -> Any:
    """An array, or None, as the core can read it: one that came over the network may start at any byte."""
    return array if array is None else np.require(array, requirements="A")
