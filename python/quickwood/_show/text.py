"""A tree as indented text, and as if-then rules."""

from typing import Any, Literal

from .._model.checks import BOOL, NONE, check, integers
from .numbers import fixed, percent, places_for, plural
from .outline import Entry, Limit, Outline
from .region import LevelSet
from .subject import Subject
from .wording import Wording

_RULES = Limit(ends=1000, depth=1000)
# Deeper lines give their depth as a number, or a chain's text would grow with the square of its length.
_MAX_INDENTS = 100


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
    show_missing: bool = False,
) -> str:
    """Describe a fitted tree as indented text, in scikit-learn's format.

    Parameters
    ----------
    decision_tree : fitted tree
        For a forest, pass one of its `estimators_`.
    feature_names : list of str, optional
        By default, the names of the fitted columns.
    class_names : list or dict, optional
        Names in the order of `classes_`, or `{label: name}`; for several outputs, a list of those.
        By default, the labels.
    max_depth : int or None, default=10
        The depth of the last splits shown, where the root's is 0. None shows all.
    spacing : int, default=3
        The width of each indent.
    decimals : int, default=2
        Decimal places. A number gets more where so few would mislead.
    show_weights : bool, default=False
        Whether to give the weight of each class at each leaf.
    show_missing : bool, default=False
        Whether to say where missing values go even in columns that had none in training.

    Returns
    -------
    str

    Examples
    --------
    >>> import quickwood as qw
    >>> tree = qw.DecisionTreeClassifier().fit({"age": [20, 30, 50, 60]}, ["no", "no", "yes", "yes"])
    >>> print(qw.export_text(tree))
    |--- age <= 40.00
    |   |--- class: no
    |--- age >  40.00
    |   |--- class: yes
    """
    check("export_text", "max_depth", max_depth, (integers(0), NONE))
    check("export_text", "spacing", spacing, (integers(1, 100),))
    check("export_text", "decimals", decimals, (integers(0, 100),))
    check("export_text", "show_weights", show_weights, (BOOL,))
    depth = None if max_depth is None else min(int(max_depth) + 1, 2**32)
    outline = Outline(Subject(decision_tree, "export_text", feature_names, class_names), depth, _RULES)
    wording = Wording(outline, places=decimals, pads=True, show_missing=show_missing)

    def line(depth: int, text: str, note: str = "") -> str:
        indent = ("|" + " " * spacing) * depth if depth <= _MAX_INDENTS else f"[depth {depth}] "
        remark = f"  ({note})" if note else ""
        return f"{indent}|{'-' * spacing} {text}{remark}\n"

    lines = []
    for entry in outline.entries:
        if (parent := entry.parent) is not None:
            test = wording.step(entry).about(wording.feature(parent.node.feature), aligned=True)
            lines.append(line(parent.depth, test, parent.node.note if entry is parent.children[0] else ""))
        if entry.cut:
            lines.append(line(entry.depth, f"truncated branch of depth {entry.cut.depth + 1}"))
        elif not entry.children:
            notes = filter(None, ["no training rows" if entry.node.weight == 0 else "", entry.node.note])
            lines.append(line(entry.depth, _leaf(wording, entry, decimals, show_weights), ", ".join(notes)))
    return "".join(lines)


def _leaf(wording: Wording, entry: Entry, decimals: int, show_weights: bool) -> str:
    if entry.node.equation is not None:
        return f"value: {' '.join(wording.terms(entry.node.equation, decimals))}"
    predictions = wording.predictions(entry, decimals, 2)
    if not wording.classes:
        return f"value: [{', '.join(predictions)}]"
    weights = ""
    places = max(decimals, places_for(entry.node.weight, 1))
    if show_weights:
        outputs = [
            f"[{', '.join(fixed(share * entry.node.weight, places) for share in shares)}]"
            for shares in wording.shares(entry)
        ]
        weights = f"weights: {_one_or_list(outputs)} "
    return f"{weights}class: {_one_or_list(predictions)}"


def _one_or_list(outputs: list[str]) -> str:
    return outputs[0] if len(outputs) == 1 else f"[{', '.join(outputs)}]"


def export_rules(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | Literal["auto"] | None = "auto",
    decimals: int | None = None,
    show_missing: bool = False,
) -> str:
    """Describe a fitted tree as if-then rules: one line for each leaf, with each feature tested at most once.

    Parameters
    ----------
    decision_tree, feature_names, class_names, show_missing
        As in `export_text`.
    max_depth : int, None or "auto", default="auto"
        Treat the nodes at this depth as leaves. None keeps all, and "auto" as much as gives 1,000 rules.
    decimals : int, optional
        Round thresholds as `export_text` does. By default they are exact.

    Returns
    -------
    str

    Examples
    --------
    >>> import quickwood as qw
    >>> tree = qw.DecisionTreeClassifier().fit({"age": [20, 30, 50, 60]}, ["no", "no", "yes", "yes"])
    >>> print(qw.export_rules(tree))
    if age <= 40 then no  [2 rows, 100% right]
    if age > 40 then yes  [2 rows, 100% right]
    """
    check("export_rules", "decimals", decimals, (integers(0, 100), NONE))
    outline = Outline(Subject(decision_tree, "export_rules", feature_names, class_names), max_depth, _RULES)
    wording = Wording(outline, places=decimals, show_missing=show_missing)
    lines = [_rule(wording, entry, decimals) for entry in outline.entries if not entry.children]
    return "".join(f"{line}\n" for line in [*lines, outline.what_was_cut()] if line)


def _rule(wording: Wording, entry: Entry, decimals: int | None) -> str:
    tests = []
    for feature, region in entry.path.items():
        condition = wording.condition(feature, region, LevelSet())
        test = condition.about(wording.feature(feature))
        tests.append(f"({test})" if condition.missing_words and len(entry.path) > 1 else test)
    node = entry.node
    if node.equation is not None and not entry.cut:
        outcome = " ".join(wording.terms(node.equation, decimals))
    else:
        outcome = _one_or_list(wording.predictions(entry, decimals or 0, 5 if decimals is None else 2))
    facts = [plural(node.weight if node.rows is None else node.rows, "row")]
    if wording.classes and node.weight > 0:
        facts.append(f"{_one_or_list([percent(shares.max()) for shares in wording.shares(entry)])} right")
    if entry.cut:
        facts.append(f"{entry.cut.leaves:,} leaves cut")
    elif node.note:
        facts.append(node.note)
    start = f"if {' and '.join(tests)} then" if tests else "always"
    return f"{start} {outcome}  [{', '.join(facts)}]"
