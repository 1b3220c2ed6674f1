"""`estimators_`: a forest's trees as estimators, in a list that users may edit.

A forest predicts with one native model, `_model`. The list is made when it is first asked for, and the forest
then has up to three more private attributes:

- `_estimators` is the list.
- `_joined` holds the native model that each tree in the list had when `_model` was last made from them.
- `_unedited` exists from an edit until the trees are next needed. It holds the results that were measured on
  the old trees, which come back if the edit turns out to have changed nothing.
"""

import threading
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from .._core import Model
from .._interop import readers
from .._model.docstrings import Attribute
from .._model.estimator import Estimator
from .._table.union import unite_notes
from .._tree import BaseDecisionTree
from .._tree.cart import Cart
from .._tree.tree_list import TreeList

_EDITING_STATE = ("_estimators", "_joined", "_unedited")
_LIST_LOCK = threading.Lock()


def classes_of(estimator: Estimator) -> list[list[Any]]:
    """The classes of each output as lists, which can be compared with `==`."""
    return [labels.tolist() for labels in estimator._labels or ()]


def _models_of(trees: list[BaseDecisionTree]) -> list[Any]:
    """The native model of each tree. This shows any change to the list, even a refit of one tree."""
    return [getattr(tree, "_model", None) for tree in trees]


class HasMembers(Cart):
    """Gives a forest `estimators_`, and follows edits to it."""

    estimator_params: ClassVar[tuple[str, ...]] = tuple(field.name for field in fields(Cart))
    """The parameters that the trees share with the forest."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("estimator_", "BaseDecisionTree"),
        Attribute("estimators_", "list of BaseDecisionTree"),
    )
    _fitted_privates: ClassVar[tuple[str, ...]] = _EDITING_STATE
    _tree_class: ClassVar[type[BaseDecisionTree]]
    # The attributes that were measured on the training rows, and so do not hold for other trees.
    _measured: ClassVar[tuple[str, ...]] = ()

    @property
    def estimator(self) -> BaseDecisionTree:
        """An unfitted tree with this forest's parameters."""
        return self._tree_class(**{name: getattr(self, name) for name in self.estimator_params})

    @property
    def estimator_(self) -> BaseDecisionTree:
        """An unfitted tree with the parameters of this fitted forest."""
        self._fitted_schema()
        return self.estimator

    @property
    def estimators_(self) -> list[BaseDecisionTree]:
        """The fitted trees. Editing the list edits the forest.

        As in scikit-learn, a classifier's trees predict indices into the forest's `classes_`, not labels.
        """
        model = self._fitted_model()
        readers.check_forest_for_caller(self)
        if "_estimators" not in vars(self):
            trees = self._make_members(model)
            # Several threads may get here at once, and all must end with the same list.
            with _LIST_LOCK:
                if "_estimators" not in vars(self):
                    self.__dict__.update(_joined=_models_of(trees), _estimators=trees)
        estimators: list[BaseDecisionTree] = vars(self)["_estimators"]
        return estimators

    @estimators_.setter
    def estimators_(self, trees: list[BaseDecisionTree]) -> None:
        # The current list may hold an invalid edit, for which the property would raise.
        current = vars(self).get("_estimators")
        if current is None:
            current = self.estimators_
        if trees is not current:
            self._rejoin(TreeList(trees, self._note_edit))
        self._fitted_model()

    def __len__(self) -> int:
        return len(self._fitted_model())

    def __bool__(self) -> bool:
        return True  # Otherwise `if forest:` would call `__len__`, which raises before a fit.

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseDecisionTree]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._fitted_model()
        return {name: value for name, value in vars(self).copy().items() if name not in _EDITING_STATE}

    def _splits_at_random(self) -> bool:
        return self._tree_class.splitter == "random"

    def _fitted_model(self) -> Model:
        if "_unedited" in self.__dict__:
            self._rejoin(vars(self)["_estimators"])
        return super()._fitted_model()

    def _make_members(self, model: Model) -> TreeList:
        state = {}
        if self._labels is not None:
            indices = [np.arange(len(labels), dtype=np.float64) for labels in self._labels]
            state["classes_"] = indices[0] if self.n_outputs_ == 1 else indices
        trees = TreeList((self.estimator for _ in range(len(model))), self._note_edit)
        for index, tree in enumerate(trees):
            tree.random_state = model.seed(index)
            tree._is_member = True
            tree._adopt_tree(self._schema, self._labels, self.n_outputs_, model[index], **state)
        trees.watch_trees()
        return trees

    def _note_edit(self, trees: TreeList) -> None:
        """Set aside all that an edit makes stale. The trees are joined when they are next needed."""
        state = self.__dict__
        if state.get("_estimators") is trees:
            measured = {name: state.pop(name) for name in self._measured if name in state}
            state.setdefault("_unedited", measured)
            state["n_estimators_"] = len(trees)

    def _rejoin(self, trees: TreeList) -> None:
        """Make the native model from an edited list of trees."""
        state = self.__dict__
        models = _models_of(trees)
        if models == state["_joined"]:
            state.update(state.pop("_unedited", {}), _estimators=trees, n_estimators_=len(trees))
            trees.watch_trees()
            return
        if not all(map(self._can_hold, trees)):
            raise ValueError(
                "estimators_ must hold quickwood trees with this forest's columns, levels and classes. "
                "quickwood.merge joins forests that differ in their levels or classes."
            )
        model = Model.join(models)
        schema = unite_notes(self._schema, [self._schema, *(tree._schema for tree in trees)])
        # A tree from elsewhere may have grown on other rows.
        are_all_own = set(models) <= set(state["_joined"])
        self._adopt(
            schema,
            self._labels,
            self.n_outputs_,
            _seed=state["_seed"],
            _next_tree=state["_next_tree"],
            _fingerprint=state["_fingerprint"] if are_all_own else None,
            _model=model,
            _estimators=trees,
            _joined=models,
            n_estimators_=len(trees),
        )
        trees.watch_trees()

    def _can_hold(self, tree: Any) -> bool:
        """Whether this is a tree that numbers columns, levels and classes as the forest does."""
        if not isinstance(tree, BaseDecisionTree):
            return False
        # A tree that was saved alone lacks the levels of the columns that it does not split.
        uses = tree._fitted_model().uses
        schema = tree._schema
        has_columns = schema == self._schema or schema.withholding(uses) == self._schema.withholding(uses)
        return has_columns and classes_of(tree) == classes_of(self)
