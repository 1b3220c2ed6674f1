"""Opens the files and pickles of format 1, which is that of commit fa0bd61. They must open for ever.

A file's description is converted to the current format, and is then checked and read like any other. The
crate reads the old encoding of the trees by itself. `tests/models/v1` holds samples of both kinds.

An old pickle names classes by their private paths of the time, and gives them their private attributes:

- Classes that have moved are listed in `_MOVED`.
- These are where they were, and still take what they took: `_core.Model`, `_core.Multiway`,
  `_classic.families.*`, `_classic.nodes.*`, `_explain.importances.Importances`, `_explain.report.*`,
  `_explain.quantiles.LeafTargets`, `_explain.shap.Explanation`, `_file.values.Unsaved`,
  `_table.column.Column`, `_table.precision.Precision` and `_table.schema.Schema`.

If you move one of those, add it to `_MOVED`. If you rename a private attribute of an estimator, convert it in
`upgrade_pickled_state`. The tests of old pickles fail until you do.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from .._explain.pruning import PruningTable
from .._explain.report import ClassReport
from .._model.nodes import Tree
from .registry import estimator_named
from .values import decode_array, require

_TREE_ENCODINGS = {"Model": "ensemble", "Multiway": "multiway"}
_RECORDS = {"ClassReport": "class_report", "NumberReport": "number_report", "PruningTable": "pruning_table"}
_QUANTILE_TABLES = {
    "values": "targets",
    "starts": "node_starts",
    "entries": "entries",
    "held_starts": "calibration_starts",
    "held_leaves": "calibration_leaves",
    "held_y": "calibration_targets",
    "held_weights": "calibration_weights",
}
# Parameters that came after format 1. An old model takes their defaults.
_NEWER_PARAMETERS = ("frequency_weights", "unseen")
# The modules that no longer exist, with their classes. Estimators are found by name, and need no entry.
_MOVED: dict[str, dict[str, type]] = {
    "quickwood._forests": {},
    "quickwood._nodes": {"Tree": Tree},
    "quickwood._pruning": {"PruningTable": PruningTable},
    "quickwood._trees": {},
}


def upgrade_description(old: dict[str, Any], sections: dict[int, bytes]) -> dict[str, Any]:
    """A description of format 1 in the current format. It may replace arrays in `sections`.

    Format 1 had all the estimator's attributes under `state`, by their Python names.
    """
    state = dict(old["state"])
    [(native_class, section)] = state.pop("_model").items()
    new = {
        "estimator": old["estimator"],
        "quickwood": old["quickwood"],
        "parameters": old["params"],
        "schema": _upgrade_schema(old["schema"]),
        "n_outputs": old["n_outputs"],
        "labels": old["labels"],
        "trees": {_TREE_ENCODINGS[native_class]: section},
        "from_forest": state.pop("_is_member", False),
    }
    if "_next_tree" in state:
        new["warm_start"] = {
            "seed": state.pop("_seed"),
            "next_tree": state.pop("_next_tree"),
            "data_checksum": state.pop("_fingerprint"),
        }
    if "_leaf_targets" in state:
        tables = state.pop("_leaf_targets")["LeafTargets"]
        new["quantiles"] = {key: tables[field]["array"] for field, key in _QUANTILE_TABLES.items()}
    # Converted sections are put back last, so that a damaged file cannot have one converted twice.
    converted: dict[int, bytes] = {}
    new["attributes"] = {name: _upgrade_value(value, sections, converted) for name, value in state.items()}
    sections.update(converted)
    return new


def _upgrade_schema(old: dict[str, Any]) -> dict[str, Any]:
    precision = old.get("precision", {"float32": False, "merged": []})
    notes = {
        "missing": old.get("gappy", []),
        "float32": precision["float32"],
        "merged_in_float32": precision["merged"],
    }
    return {"n_features": old["n_features"], "names": old["names"], "columns": old["columns"], "notes": notes}


def _upgrade_value(old: Any, sections: dict[int, bytes], converted: dict[int, bytes]) -> Any:
    """An attribute, with the records in it renamed. A user's own attribute may hold them at any depth."""
    if type(old) is list:
        return [_upgrade_value(item, sections, converted) for item in old]
    if type(old) is not dict:
        return old
    if "ClassReport" in old:
        fields = dict(old["ClassReport"])
        fields["outcomes"] = _upgrade_matrix(fields.pop("confusion_matrix"), sections, converted)
        old = {"ClassReport": fields}
    return {_RECORDS.get(key, key): _upgrade_value(value, sections, converted) for key, value in old.items()}


def _outcomes(confusion_matrix: Any) -> Any:
    """A report used to hold its whole confusion matrix, or a list of them. It now holds the nonzero cells."""
    if isinstance(confusion_matrix, list):
        return list(map(_outcomes, confusion_matrix))
    return np.c_[np.argwhere(confusion_matrix), confusion_matrix[confusion_matrix != 0]]


def _upgrade_matrix(old: Any, sections: dict[int, bytes], converted: dict[int, bytes]) -> Any:
    """A stored confusion matrix, or a list of them, as stored outcomes that take over its section."""
    if type(old) is list:
        return [_upgrade_matrix(matrix, sections, converted) for matrix in old]
    section = old["array"]["section"]
    matrix = decode_array(old["array"], sections)
    require(matrix.ndim == 2 and matrix.dtype.kind == "i", "a confusion matrix", matrix)
    outcomes = _outcomes(matrix)
    converted[section] = outcomes.astype("<i8").tobytes()
    return {"array": {"dtype": "<i8", "shape": outcomes.shape, "section": section}}


def upgrade_pickled_state(estimator_class: type, state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's pickled attributes as they are now. Those of a newer pickle pass through unchanged."""
    known = [name for name in _NEWER_PARAMETERS if hasattr(estimator_class, name)]
    return {**{name: getattr(estimator_class, name) for name in known}, **state}


def _set_report_state(report: ClassReport, state: dict[str, Any]) -> None:
    fields = dict(state)
    if "confusion_matrix" in fields:
        fields["outcomes"] = _outcomes(fields.pop("confusion_matrix"))
    vars(report).update(fields)


class _OldModule(ModuleType):
    """Finds a class when it is asked for, since the estimators are registered after this module has run."""

    def __getattr__(self, name: str) -> type:
        found = _MOVED[self.__name__].get(name) or estimator_named(name)
        if found is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return found


def support_old_pickles() -> None:
    """Provide the modules and the methods that only old pickles ask for."""
    for name in _MOVED:
        sys.modules[name] = _OldModule(name)
    ClassReport.__setstate__ = _set_report_state  # type: ignore[attr-defined]
