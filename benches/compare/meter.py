"""Measures time and memory inside an engine's process, by one rule for every engine."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# A call is repeated until a workload's `enough` seconds are spent, or half of them and this many runs.
RUNS = 5
SET_UP_LIMIT = 300.0


class Absent(Exception):
    """The engine cannot run this workload here; the message says why."""


def memory(pid: int, field: str = "VmRSS") -> float:
    """A process's resident bytes: now, or at their peak with `VmHWM`."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def settled_memory(pid: int) -> float:
    """Resident bytes once freed memory is handed back. Resets the peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return memory(pid)


class Meter:
    """Sends each figure to the parent as it is measured, so that it outlives a later time-out."""

    def __init__(self, parent: Connection, limit: float, enough: float) -> None:
        self.parent, self.limit, self.enough = parent, limit, enough
        self.best = float("inf")

    def record(self, name: str, value: Any) -> None:
        self.parent.send({name: value})

    def begin(self, step: str, limit: float) -> None:
        """The parent ends this process unless it hears from it again within the limit."""
        self.record("over", {"step": step, "seconds": limit})

    @contextmanager
    def limited(self, step: str) -> Iterator[None]:
        self.begin(step, self.limit)
        yield
        self.begin("set-up", SET_UP_LIMIT)

    def time(self, step: str, call: Callable[[], Any], calls: int = 1, pid: int = 0) -> Any:
        """Records the best time of `call` over `calls`, and the first run's peak memory in process `pid`."""
        times: list[float] = []
        before = settled_memory(pid) if pid else 0
        while sum(times) < self.enough and (len(times) < RUNS or sum(times) < self.enough / 2):
            result = None  # free the last result outside the timing
            with self.limited(step if calls == 1 else f"{calls} calls of {step}"):
                start = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - start)
            if pid and len(times) == 1:
                self.record("peak memory", max(memory(pid, "VmHWM") - before, 0))
        self.best = min(times) / calls
        self.record(step, self.best)
        return result
