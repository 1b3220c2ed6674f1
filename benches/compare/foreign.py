"""Adapters for ranger and Weka, which run in R and Java and take commands through a pipe."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .datasets import Split, as_array, text_columns
from .engines import Engine
from .meter import Absent
from .workloads import Workload

HERE = Path(__file__).parent
WEKA = Path("/usr/share/java/weka.jar")


class Piped(Engine):
    """A program that prints its version, then answers each line with a line. Data goes through files."""

    command: tuple[str | Path, ...]

    def __init__(self, w: Workload, data: Split, cache: Path) -> None:
        super().__init__(w, data, cache)
        if not shutil.which(self.command[0]):
            raise Absent(f"{self.command[0]} is not installed")
        self.program = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.pid, self.file = self.program.pid, Path(tempfile.gettempdir(), "data")
        self.greeting = self.program.stdout.readline().strip()
        if not self.greeting:
            raise Absent("is not installed")

    def version(self) -> str:
        return self.greeting

    def ask(self, line: str) -> str:
        print(line, file=self.program.stdin, flush=True)
        if not (answer := self.program.stdout.readline()):
            raise RuntimeError(f"{self.command[0]} stopped at: {line}")
        return answer.strip()


class Ranger(Piped):
    command = ("Rscript", HERE / "ranger.R")
    batches = 0

    def send(self, name: str, values: np.ndarray) -> None:
        np.asfortranarray(values).T.tofile(self.file)
        self.ask(f"{name} <- read('{self.file}', {len(values)}, {values.size}, {values.itemsize})")

    def rows(self, X: Any) -> str:
        self.batches += 1
        name = f"X{self.batches}"
        if isinstance(X, pd.DataFrame):
            # Coding beside the training rows keeps one code per level.
            self.send(name, as_array(pd.concat([self.data.X, X]))[len(self.data.X) :])
            factors = ", ".join(str(X.columns.get_loc(column) + 1) for column in text_columns(X))
            self.ask(f"{name} <- with_factors({name}, c({factors}))")
        else:
            self.send(name, X)
        return name

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> str:
        self.accept("max_depth", "max_features", models=("RandomForest", "ExtraTrees"))
        if self.w.form == "missing values":
            raise Absent("takes no missing values")
        self.send("y", y.astype(np.float64))
        self.ask(f"y <- {'factor' if self.data.classes else 'c'}(y)")
        arguments = f"x={self.rows(X)}, y=y, num.trees={self.w.trees}, mtry={self.max_features()}"
        arguments += f", max.depth={self.w.params.get('max_depth', 0)}, num.threads={self.w.threads}"
        if self.w.weighted:
            self.send("weights", weights)
            arguments += ", case.weights=c(weights)"
        if self.w.model == "ExtraTrees":
            arguments += ", splitrule='extratrees', replace=FALSE, sample.fraction=1"
        if isinstance(X, pd.DataFrame):
            arguments += ", respect.unordered.factors='order'"
        self.ask("gc()")
        return arguments

    def fit(self, training: str, **extra: Any) -> None:
        self.ask(f"model <- grow({training}, importance='{extra.get('importance', 'none')}')")

    def predict(self, model: None, rows: str) -> None:
        self.ask(f"found <- predict(model, {rows}, num.threads={self.w.threads}, verbose=FALSE)$predictions")

    def answers(self, predicted: None) -> np.ndarray:
        self.ask(f"writeBin(as.numeric(as.vector(found)), '{self.file}')")
        return np.fromfile(self.file)

    def nodes(self, model: None) -> int:
        return int(self.ask("sum(lengths(model$forest$split.varIDs))"))


class Weka(Piped):
    command = ("java", "-cp", WEKA, HERE / "Weka.java")

    def __init__(self, w: Workload, data: Split, cache: Path) -> None:
        if not WEKA.exists():
            raise Absent("is not installed")
        super().__init__(w, data, cache)

    def send(self, role: str, X: pd.DataFrame, y: np.ndarray) -> None:
        """Writes ARFF, with each level under its index, which needs no quoting."""
        frame, header = X.assign(target=y), ["@relation data"]
        levels = {name: self.data.X[name].dropna().unique() for name in text_columns(X)}
        levels |= {"target": range(self.data.classes)} if self.data.classes else {}
        for index, name in enumerate(frame):
            kind = "numeric"
            if name in levels:
                frame[name] = frame[name].map({v: f"v{code}" for code, v in enumerate(levels[name])})
                kind = "{" + ",".join(f"v{code}" for code in range(len(levels[name]))) + "}"
            header.append(f"@attribute a{index} {kind}")
        self.file.write_text(
            "\n".join([*header, "@data", frame.to_csv(header=False, index=False, na_rep="?")])
        )
        self.ask(f"{role} {self.file}")

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.accept(models=("C45", "M5"))
        self.send("train", X, y)

    def rows(self, X: Any) -> None:
        self.send("test", X, np.zeros(len(X), int))

    def fit(self, training: None, **extra: Any) -> None:
        self.ask(f"fit {self.w.model}")

    def predict(self, model: None, rows: None) -> np.ndarray:
        return np.array(self.ask("predict").split(), float)

    def leaves(self, model: None) -> int:
        return int(float(self.ask("leaves")))
