"""Fixtures that several test files share, and the rule that an unexpected skip is a failure."""

import os
import sys

import cpu_paths
import numpy as np
import public_data
import pytest

# Each reason for which a test may skip, and whether it holds on this machine.
EXPECTED_SKIPS = {
    "this CPU lacks avx2": not cpu_paths.is_supported("avx2"),
    "this CPU lacks avx512": not cpu_paths.is_supported("avx512"),
    "the cap on memory is Linux's": sys.platform != "linux",
    "needs /proc and RLIMIT_AS": sys.platform != "linux",
    "needs signals and fork": os.name != "posix",
    "links and modes": os.name != "posix",
    "only root may give a file away": os.name != "posix" or os.geteuid() != 0,
    # pip cannot install it, so it is optional for developers. `.ci/run` installs it.
    "Graphviz is not installed": "CI" not in os.environ,
    # One of scikit-learn's own estimator checks, which runs only when SciPy is in its array API mode.
    "SCIPY_ARRAY_API is not set: not checking array_api input": True,
}


def fail_unexpected_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        _path, _line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if not EXPECTED_SKIPS.get(reason):
            report.outcome = "failed"
            report.longrepr = f"Unexpected skip: {reason!r}. See EXPECTED_SKIPS in tests/conftest.py."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """Catches a whole file that skips, as with `importorskip` at its top."""
    return fail_unexpected_skip((yield))


@pytest.fixture(autouse=True)
def seeded():
    """Estimators with no `random_state` draw from NumPy's global generator, so tests are repeatable."""
    np.random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    """Reads a public data set by its name."""
    return public_data.read


@pytest.fixture
def plt():
    """pyplot without a window, whose figures are closed afterwards."""
    import matplotlib.pyplot as plt

    plt.switch_backend("Agg")
    yield plt
    plt.close("all")
