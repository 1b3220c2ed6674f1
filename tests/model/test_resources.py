"""Running out of memory, and limits on threads. Each case needs a process of its own."""

import os
import subprocess
import sys

import pytest
import threadpoolctl

import quickwood as qw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


CAPPED = """
import os, resource
import numpy as np
from scipy import sparse
import quickwood as qw

def with_spare_memory(megabytes, work):
    pages = int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (megabytes << 20), -1))
    try:
        work()
        print("done")
    except MemoryError:
        print("MemoryError")
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))

rng = np.random.default_rng(0)
X, y = rng.random((5000, 5)), rng.random(5000)
"""


def test_a_fit_that_runs_out_of_memory_raises_and_keeps_the_earlier_model():
    script = """
model = qw.ExtraTreesRegressor(4).fit(X, y)
before = model.predict(X)
tall = rng.random((1_000_000, 40), dtype=np.float32)
wide = sparse.random_array((100_000, 100_000), density=0.0005, format="csc", dtype=np.float32, rng=0)
model.set_params(n_estimators=20_000)
for rows in (X, tall, wide):
    targets = rng.random(rows.shape[0])
    for megabytes in (10, 60):
        with_spare_memory(megabytes, lambda: model.fit(rows, targets))
assert np.array_equal(model.predict(X), before)
"""
    assert run(CAPPED + script) == ["MemoryError"] * 6


def test_saving_needs_no_second_copy_and_empty_columns_need_next_to_nothing(tmp_path):
    script = f"""
model = qw.ExtraTreesRegressor(1200).fit(X, y)
path = {str(tmp_path / "model.qw")!r}
with_spare_memory(70, lambda: model.save(path))
assert os.path.getsize(path) > 70 << 20
empty = sparse.csr_array((y[:1000], (np.arange(1000), rng.integers(2**24, size=1000))), shape=(1000, 2**24))
with_spare_memory(600, lambda: qw.DecisionTreeRegressor(max_depth=3).fit(empty, y[:1000]))
"""
    assert run(CAPPED + script) == ["done", "done"]


def test_threadpoolctl_limits_the_threads():
    usual = qw._core.threads(-1)
    with threadpoolctl.threadpool_limits(1):
        assert qw._core.threads(-1) == 1
    assert qw._core.threads(-1) == usual


def test_pinning_openmp_leaves_every_core_usable():
    script = """
import os
import numpy as np
import quickwood as qw
X = np.random.default_rng(0).random((5000, 5))
qw.RandomForestRegressor(8).fit(X, X[:, 0])
cpus = set().union(*(os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")))
print(qw._core.threads(-1), len(cpus))
"""
    assert run(script, OMP_PROC_BIND="true") == run(script)
