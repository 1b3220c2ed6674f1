"""An estimator as the sections of a model file, and back."""

import json
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._core import __version__, unpack
from .._model.checks import is_int
from .._model.estimator import Estimator
from .._table import Schema, labels_from_json, labels_to_json
from .._table.cells import quote
from .registry import ESTIMATORS, estimator_named
from .values import Section, Unsaved, decode, encode, require

# These have their own place in the file or follow from what has, so they cannot disagree with the trees.
_DERIVED = {
    "_schema",
    "_labels",
    "_tree",
    "n_outputs_",
    "n_features_in_",
    "feature_names_in_",
    "is_categorical_",
    "n_classes_",
}
# What `set_fit_request` and its like keep is for the pipeline around an estimator.
_ROUTING = "_metadata_request"
# Labels of a fixed width take that width in memory, however short they are in the file.
_MAX_LABEL_CHARACTERS = 2**26


def to_sections(model: Estimator, *, training_data: bool) -> list[Section]:
    """The sections of a fitted estimator's model file."""
    schema, owner = model._fitted_schema(), type(model).__name__
    if type(model) not in ESTIMATORS:
        raise TypeError(
            f"{owner} is not one of quickwood's own estimators, and a model file holds no code, so it could "
            "not be loaded. Use pickle or joblib for a subclass."
        )
    sections, params, state = list[Section]([b""]), model.get_params(deep=False), {}
    attributes: Any = model.__getstate__() if training_data else model._without_training_data()
    if not training_data and not is_int(params.get("cv", 0)):
        params["cv"] = Unsaved("the folds")  # which may be each row's group
    for name, value in attributes.items():
        if (
            name in params
            or name in _DERIVED
            or name == _ROUTING
            or (name == "classes_" and _has_labels(model))
        ):
            continue
        try:
            state[name] = encode(value, sections)
        except TypeError as error:
            raise TypeError(
                f"The attribute {name!r} of {owner} cannot be saved: {error}. Delete it, or use pickle."
            ) from None
    labels = None if model._labels is None else [labels_to_json(output) for output in model._labels]
    _check_widths(labels)
    description = {
        "estimator": owner,
        "quickwood": __version__,
        "schema": schema.withholding(model._fitted_model().uses).to_json(),
        "labels": labels,
        "n_outputs": model.n_outputs_,
        "params": {name: _encode_param(value, sections) for name, value in params.items()},
        "state": state,
    }
    sections[0] = json.dumps(description, allow_nan=False, separators=(",", ":")).encode()
    return sections


def _has_labels(model: Estimator) -> bool:
    """Whether `classes_` is the labels. A tree taken from a forest has their places instead."""
    classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
    pairs = zip(classes, model._labels or (), strict=True)
    return all(ours.dtype == labels.dtype and np.array_equal(ours, labels) for ours, labels in pairs)


def _encode_param(value: Any, sections: list[Section]) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # The seed that it gave is in the state, for a warm start.
    if isinstance(value, range | set | frozenset):
        value = list(value)
    elif hasattr(value, "to_numpy"):
        value = value.to_numpy()
    try:
        return encode(value, sections)
    except TypeError:
        return encode(Unsaved(getattr(value, "__name__", type(value).__name__)), sections)


def _check_widths(labels: list[dict[str, Any]] | None) -> None:
    characters = sum(abs(output.get("width", 0)) * len(output["values"]) for output in labels or ())
    if characters > _MAX_LABEL_CHARACTERS:
        raise ValueError(
            f"the class labels, padded to one width, take {characters:,} characters, and a model file allows "
            f"{_MAX_LABEL_CHARACTERS:,}. Give y as an array of objects"
        )


def from_bytes(data: bytes) -> Estimator:
    """The estimator in a model file. Anything else raises ValueError."""
    sections = dict(enumerate(unpack(data)))
    try:
        return _rebuild(json.loads(sections.pop(0).decode()), sections, len(data))
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"the model is damaged: its description is not valid ({error!r})") from error


def _rebuild(description: Any, sections: dict[int, bytes], size: int) -> Estimator:
    cls = estimator_named(description["estimator"])
    params = {name: decode(value, sections) for name, value in description["params"].items()}
    if cls is None or not params.keys() <= cls().get_params().keys():
        raise ValueError(
            f"quickwood {__version__} has no {quote(description['estimator'])} with these parameters. "
            f"The file was saved by version {quote(description['quickwood'])}: upgrade quickwood"
        )
    model: Estimator = cls().set_params(**params)
    schema, n_outputs, labels = Schema.from_json(description["schema"]), description["n_outputs"], None
    # Every leaf takes some bytes for each output.
    require(type(n_outputs) is int and 0 < n_outputs < size, "a number of outputs", n_outputs)
    if is_classifier(model):
        _check_widths(description["labels"])
        labels = [labels_from_json(output) for output in description["labels"]]

    state = {name: decode(value, sections) for name, value in description["state"].items()}
    for name in state:
        is_taken = name in _DERIVED or name in params or hasattr(getattr(cls, name, None), "__get__")
        require(name.isidentifier() and not is_taken and name[:2] != "__", "an attribute", name)
    trees = state.pop("_model")
    require(type(trees) is ESTIMATORS[cls], "trees", trees)
    _check_trees(trees, schema, labels, n_outputs)
    if hasattr(model, "_adopt_tree"):
        require(len(trees) == 1, "one tree", len(trees))
        model._adopt_tree(schema, labels, n_outputs, trees, **state)
    else:
        model._adopt(schema, labels, n_outputs, _model=trees, **state)
    if labels is not None:
        classes = [model.classes_] if n_outputs == 1 else model.classes_
        require([one.shape for one in classes] == [one.shape for one in labels], "the classes", classes)
    return model


def _check_trees(trees: Any, schema: Schema, labels: list[np.ndarray] | None, n_outputs: int) -> None:
    """Hold the trees to the columns, levels and classes, which their nodes index."""
    shape = schema.n_features, n_outputs, [len(output) for output in labels or ()]
    require(trees.shape() == shape, f"trees with the features, outputs and classes {shape}", trees.shape())
    trees.check_levels(schema.level_counts)
