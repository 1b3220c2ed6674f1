"""`estimators_`: a list of trees that tells its forest at once when it, or one of the trees, is changed."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

# For each tree, the lists that hold it. It is not stored on the trees, whose copies would inherit it.
_HOLDERS: weakref.WeakKeyDictionary[Any, list[weakref.ref["TreeList"]]] = weakref.WeakKeyDictionary()


def _notifying(method: Callable[..., Any]) -> Any:
    """A list method that also notifies the forest."""

    def edit(self: "TreeList", *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        self.notify_forest()
        return result

    return edit


class TreeList(list[Any]):
    """The trees of a forest. Its copies and slices are plain lists."""

    def __init__(self, trees: Iterable[Any], on_edit: Callable[["TreeList"], None]) -> None:
        """`on_edit` is a method of the forest, which the list does not keep alive."""
        super().__init__(trees)
        self._on_edit = weakref.WeakMethod(on_edit)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)

    def notify_forest(self) -> None:
        """Report a change."""
        if (on_edit := self._on_edit()) is not None:
            on_edit(self)

    def watch_trees(self) -> None:
        """From now on, also report a refit of any of the trees."""
        for tree in self:
            others = [
                holder for holder in _HOLDERS.get(tree, ()) if holder() is not None and holder() is not self
            ]
            _HOLDERS[tree] = [*others, weakref.ref(self)]

    append = _notifying(list.append)
    clear = _notifying(list.clear)
    extend = _notifying(list.extend)
    insert = _notifying(list.insert)
    pop = _notifying(list.pop)
    remove = _notifying(list.remove)
    reverse = _notifying(list.reverse)
    sort = _notifying(list.sort)
    __delitem__ = _notifying(list.__delitem__)
    __iadd__ = _notifying(list.__iadd__)
    __imul__ = _notifying(list.__imul__)
    __setitem__ = _notifying(list.__setitem__)


def report_refit(tree: Any) -> None:
    """Tell the forests that hold this tree that it has changed."""
    for holder in _HOLDERS.get(tree, ()):
        if (trees := holder()) is not None:
            trees.notify_forest()
