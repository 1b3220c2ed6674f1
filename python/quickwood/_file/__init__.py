"""The model file: a description in JSON, and sections of bytes. `docs/model-file.md` has the format.

`save` writes all of an estimator's attributes, so new state needs no code here if it is made of None,
numbers, text, labels, NumPy arrays, lists, tuples and dicts. Anything else needs a line in `registry`:

- an estimator is decorated with `saveable`, which takes the class of its `_model`;
- a dataclass goes in `RECORDS`. Its fields are saved, and given back to its constructor, so a
  `__post_init__` can check them, and an `upgrade` method can convert those of an earlier format.
  They come from a file: never index unchecked memory with them;
- a native class goes in `NATIVES`. Its `__reduce__` must give `(cls, (data,))`, and `cls(data)` must raise
  ValueError for bytes that are not sound.

The names of those classes, of their fields and of fitted attributes are part of the format.
"""

from .mixin import SavesToFile
from .old_pickles import provide_old_modules
from .registry import saveable
from .storage import load

provide_old_modules()

__all__ = ["SavesToFile", "load", "saveable"]
