"""The crate's top-level modules import one way. `.importlinter` holds the same rule for Python."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
# From the bottom up. A module may use itself and those before it.
LAYERS = [
    *["support", "data", "tree", "ensemble", "train", "forest", "boost", "classic"],
    *["format", "api", "bindings"],
]


def first_names(code):
    """The first name of the path that `code` starts with, or of each path in a group such as `{a::b, c}`."""
    if not code.startswith("{"):
        return [re.match(r"\w+|\S", code)[0]]
    names = []
    nesting = 0
    previous = ""
    for token in re.findall(r"\w+|\S", code):
        if nesting == 1 and previous in ("{", ",") and token != "}":
            names.append(token)
        nesting += (token == "{") - (token == "}")
        if nesting == 0:
            break
        previous = token
    return names


def names_used_from_root(code, depth):
    """What a module that lies `depth` steps below the root names there, by `crate::` or by `super::`."""
    code = re.sub(r"//.*", "", code)
    # rustfmt ends an inline module, such as `mod tests`, with an unindented brace.
    inline_module = re.compile(r"^(?:pub\S* )?mod \w+ \{$(.*?)^\}", re.MULTILINE | re.DOTALL)
    names = set()
    for body in inline_module.findall(code):
        names |= names_used_from_root(body, depth + 1)
    code = inline_module.sub("", code)
    for prefix in re.finditer(rf"\bcrate::|\b(?:super::){{{depth}}}", code):
        names.update(first_names(code[prefix.end() :]))
    return names


@pytest.mark.parametrize(
    ("code", "depth", "names"),
    [
        ("use crate::tree::{Node, Tree};", 1, {"tree"}),
        ("use crate::{\n    Forest,\n    data::{Matrix, Targets},\n};", 1, {"Forest", "data"}),
        ("let x = $crate::support::f(); // crate::api", 1, {"support"}),
        ("use super::Sibling;\nuse super::super::forest::Forest;", 2, {"forest"}),
        ("use super::*;", 1, {"*"}),
        ("mod tests {\n    use super::*;\n    use crate::train::f;\n}", 1, {"train"}),
    ],
)
def test_paths_are_read_in_each_form(code, depth, names):
    assert names_used_from_root(code, depth) == names


def test_each_layer_uses_only_those_below_it():
    files = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.rs") if path != SOURCE / "lib.rs"]
    assert files
    violations = []
    for file in sorted(files):
        module = [part for part in file.with_suffix("").parts if part != "mod"]
        assert module[0] in LAYERS, f"Give {module[0]} its place in LAYERS."
        allowed = LAYERS[: LAYERS.index(module[0]) + 1]
        for name in sorted(names_used_from_root((SOURCE / file).read_text("utf-8"), len(module))):
            if name not in LAYERS:
                violations.append(f"{file} imports {name} through the crate root: name its own module")
            elif name not in allowed:
                violations.append(f"{file} uses {name}, which is a higher layer")
    assert not violations, "\n".join(violations)
