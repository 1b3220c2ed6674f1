"""Runs a function with quickwood forced to use one instruction set, and checks that it did."""

import json
import os
import subprocess
import sys

import pytest
from numpy._core._multiarray_umath import __cpu_features__

# What each path needs, in NumPy's names. NumPy is asked, so that a fault in quickwood's own detection
# cannot pass for a CPU that lacks the path.
REQUIRED_FEATURES = {
    "portable": [],
    "avx2": ["AVX2", "FMA3"],
    "avx512": ["AVX512_ICL"],
}
CPU_PATHS = list(REQUIRED_FEATURES)

SCRIPT = """
import json
import {module}
import quickwood._core

print(json.dumps([quickwood._core.cpu, {module}.{function}(*{arguments!r})]))
"""


def is_supported(cpu):
    return all(__cpu_features__.get(feature) for feature in REQUIRED_FEATURES[cpu])


def call_on(cpu, function, *arguments):
    """The result of a module's function, from a new process: `QUICKWOOD_CPU` is read only once in each."""
    if not is_supported(cpu):
        pytest.skip(f"this CPU lacks {cpu}")
    script = SCRIPT.format(module=function.__module__, function=function.__name__, arguments=arguments)
    environment = os.environ | {"QUICKWOOD_CPU": cpu, "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    used, result = json.loads(printed)
    assert used == cpu, f"{cpu} was forced, but {used} ran"
    return result
