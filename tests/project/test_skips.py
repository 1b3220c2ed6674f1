"""The rule in `conftest.py` that turns an unexpected skip into a failure."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SKIPPING_TESTS = """
import pytest

def test_skips_inside():
    pytest.skip("no good reason")

@pytest.mark.skip(reason="Graphviz is not installed")
def test_skips_for_a_reason_that_does_not_hold_in_ci():
    pass

def test_skips_as_expected():
    pytest.skip("SCIPY_ARRAY_API is not set: not checking array_api input")
"""


def test_only_an_expected_skip_passes(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_cases.py").write_text(SKIPPING_TESTS)
    (tmp_path / "test_whole_file.py").write_text("import pytest\npytest.importorskip('no_such_package')")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--color=no", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"CI": "true", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 1
    assert "1 failed, 1 skipped, 2 errors" in run.stdout
