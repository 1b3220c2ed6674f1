"""Gives an estimator its `save` method."""

import os
from typing import IO

from .._model.checks import BOOL, check
from .._model.estimator import Estimator
from .storage import save


class SavesToFile(Estimator):
    """An estimator that can be written to a model file."""

    def save(self, path: str | os.PathLike[str] | IO[bytes], training_data: bool = True) -> None:
        """Write the fitted model to a path or an open binary file, for `quickwood.load`.

        With `training_data=False`, the file leaves out all that is kept for each training row: weights,
        classes, groups, folds and out-of-bag predictions. What `quantiles=True` asked for stays.

        A save that fails leaves an earlier file at the path whole. The file holds no code: a parameter that
        is a function or a splitter must be set again before the loaded model is refitted.
        """
        check(f"{type(self).__name__}.save", "training_data", training_data, (BOOL,))
        save(self, path, training_data=training_data)
