"""Lets `pickle.load` find the classes that earlier pickles name in modules that no longer exist.

Those pickles also name `_core`, `_classic.families`, `_explain.quantiles`, `_explain.report`,
`_table.column`, `_table.precision` and `_table.schema`, whose classes are still where they were.
"""

import sys
from types import ModuleType

from .._explain.pruning import PruningTable
from .._model.nodes import Tree
from .registry import estimator_named

_OLD_MODULES = ("_forests", "_nodes", "_pruning", "_trees")
_MOVED_CLASSES: dict[str, type] = {"PruningTable": PruningTable, "Tree": Tree}


class _OldModule(ModuleType):
    """Finds a class when it is asked for, since the estimators are registered after this module has run."""

    def __getattr__(self, name: str) -> type:
        found = _MOVED_CLASSES.get(name) or estimator_named(name)
        if found is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return found


def provide_old_modules() -> None:
    """Make each old module importable."""
    for name in _OLD_MODULES:
        sys.modules[f"quickwood.{name}"] = _OldModule(f"quickwood.{name}")
