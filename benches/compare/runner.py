"""Runs one engine on one workload in a process of its own, and returns what happened."""

import contextlib
import multiprocessing
import os
import re
import signal
import tempfile
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import joblib

from . import boosters, cluster, engines, foreign, jobs, servers
from .meter import SET_UP_LIMIT, Absent, Meter
from .workloads import Workload

ENGINES = {
    "quickwood": engines.Quickwood,
    "scikit-learn": engines.Engine,
    "intelex": engines.Intelex,
    "YDF": engines.Ydf,
    "ranger": foreign.Ranger,
    "ONNX Runtime": engines.OnnxRuntime,
    "imbalanced-learn": engines.ImbalancedLearn,
    "shap": engines.Shap,
    "shapiq": engines.Shapiq,
    "quantile-forest": engines.QuantileForest,
    "skl2onnx": engines.Skl2onnx,
    "Weka": foreign.Weka,
    "CHAID": engines.Chaid,
    "one CART tree": engines.OneCartTree,
}

BOOSTING_ENGINES = {
    "quickwood": boosters.Quickwood,
    "LightGBM": boosters.LightGbm,
    "XGBoost": boosters.XgBoost,
    "scikit-learn": boosters.ScikitLearn,
    "bonsai-gbt": boosters.Bonsai,
    "CatBoost": boosters.CatBoost,
    "daal4py": servers.Daal4py,
    "YDF": servers.Ydf,
    "ONNX Runtime": servers.OnnxRuntime,
    "shap": servers.Shap,
}

JOBS = {
    "fit and predict": jobs.fit_and_predict,
    "fit": jobs.fit,
    "serve": jobs.serve,
    "pruning path": jobs.pruning_path,
    "cross-validated pruning": jobs.cross_validated_pruning,
    "grid search": jobs.grid_search,
    "parallel grid search": jobs.parallel_grid_search,
    "test loss": jobs.loss_on_splits,
    "SHAP": jobs.shap_values,
    "permutation importance": jobs.permutation_importance,
    "quantiles": jobs.quantiles,
    "save and load": jobs.save_and_load,
    "ONNX export": jobs.onnx_export,
    "fit on dask": cluster.fit_on_dask,
    "fit beyond memory": cluster.fit_beyond_memory,
}

# Forking from a server that has imported only this module saves a second of imports in every run.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])


def work(name: str, w: Workload, cache: Path, temporary: str, parent: Connection) -> None:
    os.setpgid(0, 0)
    tempfile.tempdir = os.environ["JOBLIB_TEMP_FOLDER"] = temporary
    if w.cpu:
        os.environ["QUICKWOOD_CPU"] = w.cpu
    if name != "quickwood":
        warnings.simplefilter("ignore")
    meter = Meter(parent, w.limit, w.enough)
    try:
        engine = (BOOSTING_ENGINES if w.is_boosting else ENGINES)[name](w, joblib.load(cache), cache)
        meter.record("version", engine.version())
        JOBS[w.job](engine, meter)
    except BaseException as error:  # a Rust panic is not an Exception
        absent = name != "quickwood" and isinstance(error, Absent | ImportError)
        if not isinstance(error, Absent | ImportError):
            traceback.print_exc()
        reason = str(error) if absent else f"{type(error).__name__}: {error}"
        reason = re.sub(r" \(/.*?\)| at /.*", "", " ".join(reason.split()))  # paths stay out of the docs
        meter.record("absent" if absent else "failed", reason[:200])
    meter.record("over", None)


def run(name: str, w: Workload, cache: Path) -> dict[str, Any]:
    """The figures measured, with one of "absent", "failed" or "over" if the run stopped early."""
    record: dict[str, Any] = {"over": {"step": "set-up", "seconds": SET_UP_LIMIT}}
    heard, late = time.monotonic(), False
    receiver, sender = PROCESSES.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(dir=cache.parent, ignore_cleanup_errors=True) as temporary:
        process = PROCESSES.Process(target=work, args=(name, w, cache, temporary, sender))
        process.start()
        try:
            while record["over"] and not late and (process.is_alive() or receiver.poll()):
                if receiver.poll(0.1):
                    record |= receiver.recv()
                    heard = time.monotonic()
                else:
                    late = time.monotonic() - heard > record["over"]["seconds"]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any R, Java or Dask process that it started
            process.join()
    if late or not record.pop("over"):
        return record
    if process.exitcode == -signal.SIGILL and name != "quickwood":
        return record | {"absent": "cannot run on this CPU"}
    return record | {"failed": f"exit code {process.exitcode}"}
