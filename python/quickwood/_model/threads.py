"""Makes the core's threads heed threadpoolctl, and keeps OpenMP's pinning from confining them to one core."""

import ctypes
import os

import threadpoolctl

from .._core import __version__, limit_threads, threads, unpin_workers

_PINNING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


class _Controller(threadpoolctl.LibController):
    # The core takes its default from OMP_NUM_THREADS, so a limit on OpenMP's threads is meant for it too.
    user_api = "openmp"
    internal_api = "quickwood"
    filename_prefixes = ("_core",)
    check_symbols = ("quickwood_thread_pool",)

    def get_num_threads(self) -> int:
        return threads(-1)

    def set_num_threads(self, num_threads: int) -> None:
        limit_threads(max(1, num_threads))

    def get_version(self) -> str:
        return __version__


def _openmp_cpus() -> set[int]:
    """The CPUs that the loaded OpenMP runtimes found, before they pinned the main thread."""
    cpus: set[int] = set()
    for controller in threadpoolctl.ThreadpoolController().select(internal_api="openmp").lib_controllers:
        runtime = controller.dynlib
        for place in range(runtime.omp_get_num_places()):
            ids = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, ids)
            cpus.update(ids)
    return cpus


def set_up_threads() -> None:
    """Call once, after scikit-learn has loaded its OpenMP runtime and before any work."""
    if hasattr(os, "sched_getaffinity") and any(name in os.environ for name in _PINNING_VARIABLES):
        unpin_workers(sorted(_openmp_cpus() | os.sched_getaffinity(0)))
    threadpoolctl.register(_Controller)
