"""Gives an estimator its `save` method, and says how it is pickled and copied."""

import copyreg
import os
from typing import IO, Any, Self, SupportsIndex

from .._model.checks import BOOL, check
from .._model.estimator import Estimator
from . import format_1
from .pickles import reduce_estimator
from .storage import save


class SavesToFile(Estimator):
    """An estimator that can be written to a model file or a pickle."""

    def save(self, path: str | os.PathLike[str] | IO[bytes], training_data: bool = True) -> None:
        """Write the fitted model to a file, which `quickwood.load` reads back.

        If saving to a path fails, an earlier file there is left whole. The file holds no code, so a
        parameter that is a function or a splitter must be set again before the loaded model is refitted.

        Parameters
        ----------
        path : str, path or file
            Where to write. A file must be open in binary mode.
        training_data : bool, default=True
            With False, the file leaves out all that is kept for each training row: weights, classes,
            groups, folds and out-of-bag predictions. What `quantiles=True` asked for stays.
        """
        check(f"{type(self).__name__}.save", "training_data", training_data, (BOOL,))
        save(self, path, training_data=training_data)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Every protocol can store what protocol 2 asks for, which gives one form to recognise.
        usual = super().__reduce_ex__(2)
        match usual:
            case (copyreg.__newobj__, (cls,), dict(state), None, None) if "_schema" in state:  # type: ignore[attr-defined]
                return reduce_estimator(cls, state)
        # The estimator is not fitted, or a subclass pickles itself in a way of its own.
        return usual

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(format_1.upgrade_pickled_state(type(self), state))

    def __copy__(self) -> Self:
        # A shallow copy shares the trees. By way of `__reduce_ex__` they would be encoded and decoded.
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())  # type: ignore[arg-type]
        return twin
