"""An estimator as the sections of a model file, and back. The first section describes the others in JSON.

The crate defines the description, in `src/format/description.rs`, and checks every one that is written or
read here.
"""

import json
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._core import Model, __version__, check_description, read_file
from .._model.checks import is_int
from .._model.estimator import Estimator
from .._table.cells import quote
from .._table.warning import warn
from . import format_1
from .columns import schema_from_json, schema_to_json
from .fit import Fit, is_binary_tree, is_booster, is_forest, private_attributes
from .labels import check_widths, labels_from_json, labels_to_json
from .registry import ESTIMATORS, TREE_ENCODINGS, estimator_named, name_of
from .values import Section, Unsaved, add_section, decode, decode_array, encode, encode_array, require

# These follow from the schema and the labels. They are not stored, so they cannot disagree with the trees.
_DERIVED = frozenset(["feature_names_in_", "is_categorical_", "n_classes_", "n_features_in_", "n_outputs_"])
# What `set_fit_request` and its like keep is for the pipeline around an estimator, and is not saved.
_ROUTING = "_metadata_request"


def to_sections(model: Estimator, *, training_data: bool) -> list[Section]:
    """The sections of a fitted estimator's model file."""
    model._fitted_schema()
    if type(model) not in ESTIMATORS:
        raise TypeError(
            f"{type(model).__name__} is not one of quickwood's own estimators, and a model file holds no "
            "code, so it could not be loaded. Use pickle or joblib for a subclass."
        )
    state: Any = model.__getstate__() if training_data else model._without_training_data()
    fit, attributes = Fit.split_from(type(model), state)
    if fit.init is not None:
        raise TypeError(
            f"This {type(model).__name__} adds its trees to the predictions of a {type(fit.init).__name__}, "
            "given as init. A model file holds no code, so it cannot hold that. Use pickle or joblib."
        )
    parameters = model.get_params(deep=False)
    if not training_data and not is_int(parameters.get("cv", 0)):
        # Folds that are not a count may be each row's group.
        parameters["cv"] = Unsaved("the folds")
    left_out = {*parameters, *_DERIVED, _ROUTING}
    if _classes_are_labels(model):
        left_out.add("classes_")

    # The description goes first, but can only be made once the other sections have their numbers.
    sections: list[Section] = [b""]
    description = {
        "estimator": type(model).__name__,
        "quickwood": __version__,
        "parameters": {name: _encode_parameter(value, sections) for name, value in parameters.items()},
        **_encode_fit(fit, sections),
        "attributes": {
            name: _encode_attribute(model, name, value, sections)
            for name, value in attributes.items()
            if name not in left_out
        },
    }
    sections[0] = _to_checked_json(description)
    return sections


def _to_checked_json(description: dict[str, Any]) -> bytes:
    text = json.dumps(description, allow_nan=False, separators=(",", ":")).encode()
    check_description(text)
    return text


def _classes_are_labels(model: Estimator) -> bool:
    """Whether `classes_` need not be stored. A tree taken from a forest has the labels' places instead."""
    if model._labels is None:
        return False
    pairs = zip(_classes_by_output(model), model._labels, strict=True)
    return all(classes.dtype == labels.dtype and np.array_equal(classes, labels) for classes, labels in pairs)


def _classes_by_output(model: Estimator) -> list[np.ndarray]:
    return [model.classes_] if model.n_outputs_ == 1 else list(model.classes_)


def _encode_fit(fit: Fit, sections: list[Section]) -> dict[str, Any]:
    _, n_outputs, _ = fit.trees.shape()
    # A `Model` is encoded as the file is written, a few trees at a time.
    trees = fit.trees if type(fit.trees) is Model else fit.trees.__reduce__()[1][0]
    stored: dict[str, Any] = {
        "schema": schema_to_json(fit.schema.withholding(fit.trees.uses)),
        "n_outputs": n_outputs,
        "trees": {name_of(type(fit.trees), TREE_ENCODINGS): add_section(trees, sections)},
    }
    if fit.labels is not None:
        stored["labels"] = list(map(labels_to_json, fit.labels))
        check_widths(stored["labels"])
    if fit.from_forest:
        stored["from_forest"] = True
    if fit.warm_start is not None:
        stored["warm_start"] = fit.warm_start
    if fit.quantiles is not None:
        stored["quantiles"] = {key: encode_array(table, sections) for key, table in fit.quantiles.items()}
    if fit.boosting is not None:
        losses = fit.boosting["losses"].items()
        curves = {
            rows: encode_array(np.array(curve, np.float64), sections) for rows, curve in losses if curve
        }
        stored["boosting"] = {**fit.boosting, "losses": curves}
    return stored


def _encode_parameter(value: Any, sections: list[Section]) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        # The seed that it gave is stored with the warm start.
        return None
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    try:
        return encode(_with_lists(value), sections)
    except TypeError:
        return encode(Unsaved(getattr(value, "__name__", type(value).__name__)), sections)


def _with_lists(value: Any) -> Any:
    """A parameter with lists in place of its ranges and sets, such as the groups of `interaction_cst`."""
    if isinstance(value, range | set | frozenset):
        return list(value)
    if type(value) in (list, tuple):
        return type(value)(map(_with_lists, value))
    return value


def _encode_attribute(model: Estimator, name: str, value: Any, sections: list[Section]) -> Any:
    try:
        return encode(value, sections)
    except TypeError as error:
        raise TypeError(
            f"The attribute {name!r} of {type(model).__name__} cannot be saved: {error}. "
            "Delete it, or use pickle."
        ) from None


def from_bytes(data: bytes) -> Estimator:
    """The estimator in a model file. Anything else raises ValueError."""
    version, parts = read_file(data)
    sections = dict(enumerate(parts))
    # From here on `sections` alone holds them, so each is freed as soon as it is decoded.
    del parts
    try:
        text = sections.pop(0)
        if version == 1:
            text = _to_checked_json(format_1.upgrade_description(json.loads(text.decode()), sections))
        else:
            check_description(text)
        return _rebuild(json.loads(text.decode()), sections, file_size=len(data))
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"the model is damaged: its description is not valid ({error!r})") from error


def _rebuild(description: dict[str, Any], sections: dict[int, bytes], file_size: int) -> Estimator:
    model = _make_unfitted(description, sections)
    # Some attributes take memory for each output. In a real file, so does every leaf.
    require(description["n_outputs"] < file_size, "a number of outputs", description["n_outputs"])
    fit = _decode_fit(description, sections)
    _check_fit(fit, model, description["n_outputs"])
    attributes = {name: decode(value, sections) for name, value in description.get("attributes", {}).items()}
    _check_attribute_names(attributes, model)
    fit.put_into(model, attributes)
    if fit.labels is not None:
        classes = _classes_by_output(model)
        require([one.shape for one in classes] == [one.shape for one in fit.labels], "the classes", classes)
        _warn_if_unsorted(fit.labels)
    return model


def _warn_if_unsorted(labels: list[np.ndarray]) -> None:
    """Rust may save classes in any order. They keep it, since ties between classes go to the first."""
    for output in labels:
        try:
            is_sorted = bool((output[:-1] < output[1:]).all())
        except TypeError:
            is_sorted = False
        if not is_sorted:
            warn(
                f"The model's classes are not in sorted order: {quote(output.tolist())}. The columns of "
                "predict_proba follow classes_, but metrics such as log_loss and roc_auc_score assume sorted "
                "order, so reorder the columns for them."
            )


def _make_unfitted(description: dict[str, Any], sections: dict[int, bytes]) -> Estimator:
    name = description["estimator"]
    upgrade = f"The file was saved by version {quote(description['quickwood'])}: upgrade quickwood"
    cls = estimator_named(name)
    if cls is None:
        raise ValueError(f"quickwood {__version__} has no {quote(name)}. {upgrade}")
    model: Estimator = cls()
    parameters = description.get("parameters", {})
    if unknown := sorted(parameters.keys() - model.get_params().keys()):
        raise ValueError(
            f"quickwood {__version__} has no {name} with these parameters: {quote(unknown)}. {upgrade}"
        )
    model.set_params(**{parameter: decode(value, sections) for parameter, value in parameters.items()})
    return model


def _decode_fit(description: dict[str, Any], sections: dict[int, bytes]) -> Fit:
    [(encoding, section)] = description["trees"].items()
    fit = Fit(
        schema=schema_from_json(description["schema"]),
        labels=None,
        trees=TREE_ENCODINGS[encoding](sections.pop(section)),
        from_forest=description.get("from_forest", False),
        warm_start=description.get("warm_start"),
    )
    if (labels := description.get("labels")) is not None:
        check_widths(labels)
        fit.labels = list(map(labels_from_json, labels))
    if (tables := description.get("quantiles")) is not None:
        fit.quantiles = {key: decode_array(table, sections) for key, table in tables.items()}
    if (boosting := description.get("boosting")) is not None:
        fit.boosting = _decode_boosting(boosting, sections)
    return fit


def _decode_boosting(stored: dict[str, Any], sections: dict[int, bytes]) -> dict[str, Any]:
    losses: dict[str, list[float]] = {"training": [], "validation": []}
    for rows, array in stored.get("losses", {}).items():
        curve = decode_array(array, sections)
        require(curve.ndim == 1 and curve.dtype == np.float64, "a loss for each round", curve)
        losses[rows] = curve.tolist()
    return {"quantiles": [], **stored, "losses": losses}


def _check_fit(fit: Fit, model: Estimator, n_outputs: int) -> None:
    """Hold the trees to the estimator, and to the columns, levels and classes that their nodes index."""
    trees = fit.trees
    require(type(trees) is ESTIMATORS[type(model)], f"the trees of a {type(model).__name__}", trees)
    if is_forest(type(model)) or is_binary_tree(type(model)):
        require(trees.is_forest(), "a tree or a forest", trees)
    if is_binary_tree(type(model)):
        require(len(trees) == 1, "one tree", len(trees))
    require(
        (fit.boosting is not None) == is_booster(type(model)), "boosting in a booster alone", fit.boosting
    )
    if fit.boosting is not None:
        require(trees.is_booster(), "whole rounds of boosted trees", trees)
    require((fit.labels is not None) == is_classifier(model), "labels in a classifier alone", fit.labels)
    shape = fit.schema.n_features, n_outputs, [len(labels) for labels in fit.labels or ()]
    require(trees.shape() == shape, f"trees with the features, outputs and classes {shape}", trees.shape())
    trees.check_levels(fit.schema.level_counts)


def _check_attribute_names(attributes: dict[str, Any], model: Estimator) -> None:
    """Refuse an attribute that would take the place of a parameter, a method or a checked part."""
    cls = type(model)
    taken = {*model.get_params(deep=False), *_DERIVED, *private_attributes(cls), *model._fitted_privates}
    for name in attributes:
        inherited = getattr(cls, name, None)
        is_code = callable(inherited) or hasattr(inherited, "__set__")
        is_free = name.isidentifier() and not name.startswith("__") and name not in taken and not is_code
        require(is_free, "an attribute", name)
