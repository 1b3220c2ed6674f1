"""Model files and pickles. `docs/file-format.md` has the format, and `src/format/` defines it.

Neither a file nor a pickle names anything private, so the rest of the package is free to change.

- `fit` is the one place where an estimator's private attributes get their stored names.
- `columns`, `labels` and `values` turn schemas, labels and other values into plain data.
- `description` and `storage` make a file of those parts, and `pickles` a pickle.
- `format_1` converts the files and pickles of format 1. No other module knows of them.

A new estimator is decorated with `saveable`. Its public fitted attributes need no code here if they are made
of None, numbers, text, labels, NumPy arrays, lists, tuples and dicts. A new class of result goes in
`registry`. A new private attribute goes in `fit`, and in `src/format/description.rs`.
"""

from .format_1 import support_old_pickles
from .mixin import SavesToFile
from .pickles import register_reducers, unpickle
from .registry import saveable
from .storage import load

register_reducers()
support_old_pickles()

__all__ = ["SavesToFile", "load", "saveable", "unpickle"]
