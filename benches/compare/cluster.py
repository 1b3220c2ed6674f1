"""The jobs that run quickwood on a Dask cluster of two one-thread workers, on loopback."""

from importlib import import_module
from typing import Any

import pandas as pd

from .datasets import Generated, generate
from .engines import Engine
from .jobs import WARM_UP_ROWS, score
from .meter import Meter

WORKERS = 2
WORKER_BYTES = 600_000_000  # about 250 MB of it goes to the worker's imports


def client(memory_limit: int | None) -> Any:
    distributed = import_module("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    return distributed.Client(n_workers=WORKERS, memory_limit=memory_limit, **options)


def fit_on_dask(engine: Engine, meter: Meter) -> None:
    fit, data = import_module("quickwood.dask").fit, engine.data
    with client(None) as workers:
        fit(engine.estimator(), data.X[:WARM_UP_ROWS], data.y[:WARM_UP_ROWS], client=workers)
        model = meter.time("fit", lambda: fit(engine.estimator(), data.X, data.y, client=workers))
    score(engine, meter, model.predict(data.X_test))


def parquet_set(engine: Engine) -> Any:
    """A folder of generated Parquet files holding three times the workers' combined memory limit."""
    shape = Generated(*engine.data.X.shape, engine.data.classes)
    folder = engine.cache.with_suffix(".parts")
    folder.mkdir(exist_ok=True)
    for part in range(3 * WORKERS * WORKER_BYTES // engine.data.X.nbytes + 1):
        if not (path := folder / f"{part}.parquet").exists():
            X, y, _, rows = generate(shape, seed=part + 1)
            X.assign(target=y)[:rows].to_parquet(folder / "part", compression=None, use_dictionary=False)
            (folder / "part").replace(path)
    return folder


def fit_beyond_memory(engine: Engine, meter: Meter) -> None:
    fit, files = import_module("quickwood.dask").fit, list(parquet_set(engine).glob("*.parquet"))
    meter.record("data size", sum(path.stat().st_size for path in files))
    with client(WORKER_BYTES) as workers:
        frame = import_module("dask.dataframe").read_parquet(files)
        X, y = frame.drop(columns="target"), frame["target"]
        model = meter.time("fit", lambda: fit(engine.estimator(), X, y, client=workers))
    score(engine, meter, model.predict(pd.DataFrame(engine.data.X_test, columns=X.columns)))
