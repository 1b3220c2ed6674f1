"""Adds the Parameters and Attributes sections to an estimator's docstring, from what its classes declare."""

import inspect
import textwrap
from typing import NamedTuple, TypeVar

from .parameters import parameters_of

ClassT = TypeVar("ClassT", bound=type)

_NEXT_SECTION = "See Also\n--------"
# With its indent, a line fits a terminal of 80 columns.
_TEXT_WIDTH = 75


class Attribute(NamedTuple):
    """A fitted attribute. Each class lists those that it adds in `_attributes`."""

    name: str
    type: str
    doc: str = ""
    """Left out for a property, which has its own docstring."""


def documented(estimator_class: ClassT) -> ClassT:
    """A class decorator that inserts the two sections before the docstring's own "See Also"."""
    if estimator_class.__doc__ is None or _NEXT_SECTION not in (
        text := inspect.cleandoc(estimator_class.__doc__)
    ):
        return estimator_class  # `python -OO` strips docstrings.
    lines = ["Parameters", "----------", *_parameters(estimator_class)]
    lines += ["Attributes", "----------", *_attributes(estimator_class)]
    estimator_class.__doc__ = text.replace(_NEXT_SECTION, "\n".join([*lines, _NEXT_SECTION]))
    return estimator_class


def _parameters(estimator_class: type) -> list[str]:
    declared = parameters_of(estimator_class)
    entries = []
    for name, argument in inspect.signature(estimator_class).parameters.items():
        default = repr(argument.default).replace("'", '"')
        entries.append(_entry(f"{name} : {declared[name].type}, default={default}", declared[name].doc))
    return entries


def _attributes(estimator_class: type) -> list[str]:
    declared = {
        attribute.name: attribute
        for base in reversed(estimator_class.__mro__)
        for attribute in vars(base).get("_attributes", ())
    }
    entries = []
    for name, attribute in sorted(declared.items()):
        doc = attribute.doc or inspect.cleandoc(getattr(estimator_class, name).__doc__)
        entries.append(_entry(f"{name} : {attribute.type}", doc))
    return entries


def _entry(heading: str, doc: str) -> str:
    paragraph = textwrap.fill(" ".join(doc.split()), _TEXT_WIDTH, break_on_hyphens=False)
    return f"{heading}\n{textwrap.indent(paragraph, '    ')}\n"
