"""What a fitted model shows of itself in a notebook. An unfitted one keeps scikit-learn's form."""

from html import escape
from typing import Any

import numpy as np
from sklearn.utils import estimator_html_repr

from . import colors
from .cards import Style
from .fitting import fit_deck
from .names import name_classes, name_features, shorten
from .numbers import amount, percent, plural
from .scene import Scene
from .subject import Subject
from .svg import FONT_PIXELS, measure, to_svg

# About the most that a notebook's cell holds, once the picture has shrunk a little.
_WIDEST = 1200 / FONT_PIXELS
_TALLEST = 1100 / FONT_PIXELS
_MAX_LISTED = 10


class ShowsTree:
    """Makes a fitted estimator that has `_describe` show its tree in a notebook."""

    # scikit-learn's `_repr_html_` and `_repr_mimebundle_` both call this, unless display="text" is set.
    def _html_repr(self: Any) -> str:
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        deck = fit_deck(Subject(self, "display"), "auto", Style(), measure, _fits)
        size = deck.outline.tree.measure(0)
        summary = f"{plural(size.leaves, 'leaf', 'leaves')}, depth {size.depth}"
        root = deck.outline.root.node
        summary += f", {plural(root.weight if root.rows is None else root.rows, 'row')}"
        picture = to_svg(Scene(deck, measure), f"A tree with {summary}")
        return _frame(self, summary, f'<div style="overflow-x:auto">{picture}</div>')


class ShowsForest:
    """Makes a fitted forest show a summary in a notebook."""

    def _html_repr(self: Any) -> str:
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        facts = _ensemble_facts(self)
        if hasattr(self, "oob_score_"):
            usual_score = "R²" if self._labels is None else "accuracy"
            score = "score" if callable(self.oob_score) else usual_score
            facts[f"Out-of-bag {score}"] = _score(self.oob_score_)
        body = _card(self, "Forest", facts, importance="fall in training impurity")
        return _frame(self, plural(len(self._fitted_model()), "tree"), body)


class ShowsBooster:
    """Makes a fitted booster show a summary in a notebook."""

    def _html_repr(self: Any) -> str:
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        facts = _ensemble_facts(self)
        if self._quantiles:
            facts["Quantiles"] = _first_few([f"{quantile:g}" for quantile in self._quantiles])
        if (report := getattr(self, "report_", None)) is not None:
            for rows, curve in report._loss_curves().items():
                facts[f"{rows.capitalize()} {report.loss}"] = _score(float(curve[-1]))
            facts[f"{report.scored_on.capitalize()} {report.metric}"] = _score(report.score)
        size = f"{plural(self._n_rounds, 'round')} of {plural(self._n_scores, 'tree')}"
        return _frame(self, size, _card(self, "Booster", facts, importance="share of the gain"))


def _ensemble_facts(ensemble: Any) -> dict[str, str]:
    model = ensemble._fitted_model()
    trees = [model.nodes(index) for index in range(len(model))]
    kinds, counts = np.unique(ensemble.feature_types_, return_counts=True)
    facts = {
        "Leaves per tree": _spread([(len(tree) + 1) // 2 for tree in trees]),
        "Depth": _spread([tree.depth() for tree in trees]),
        "Features": ", ".join(f"{count:,} {kind}" for kind, count in zip(kinds, counts, strict=True)),
    }
    if ensemble.n_outputs_ > 1:
        facts["Outputs"] = str(ensemble.n_outputs_)
    elif ensemble._labels is not None:
        (names,) = name_classes(ensemble._labels, None, "display")
        facts["Classes"] = _first_few(names)
    return facts


def _first_few(names: list[str]) -> str:
    listed = ", ".join(shorten(name, 24) for name in names[:_MAX_LISTED])
    return listed if len(names) <= _MAX_LISTED else f"{listed} and {len(names) - _MAX_LISTED:,} more"


def _card(ensemble: Any, title: str, facts: dict[str, str], *, importance: str) -> str:
    """The facts, beside the top features. `importance` says what ranks those."""
    rows = [(escape(name), escape(value)) for name, value in facts.items()]
    style = "display:flex;flex-wrap:wrap;gap:1em 3em;margin-top:.6em"
    return f'<div style="{style}">{_grid(title, rows)}{_importances(ensemble, importance)}</div>'


def _fits(scene: Scene) -> bool:
    return scene.width <= _WIDEST and scene.height <= _TALLEST


def _score(score: Any) -> str:
    return f"{score:.4g}" if isinstance(score, float) else shorten(str(score), 60)


def _spread(counts: list[int]) -> str:
    low = min(counts)
    high = max(counts)
    return f"{low:,}" if low == high else f"{amount(float(np.mean(counts)))} on average, {low:,} to {high:,}"


def _importances(ensemble: Any, measure_name: str) -> str:
    shares = ensemble.feature_importances_
    name_of = name_features(ensemble._schema, None, "display")
    (color,) = colors.class_colors(1, None, "display")
    rows = []
    for index in np.argsort(-shares, kind="stable")[: min(_MAX_LISTED, np.count_nonzero(shares))]:
        name = shorten(name_of(index), 36)
        size = f"width:{10 * shares[index] / shares.max():.2f}em;height:.75em"
        bar = f'<span style="display:inline-block;{size};background:{color}"></span>'
        rows.append((escape(name), f"{bar} {escape(percent(shares[index]))}"))
    return _grid(f"Top features, by {measure_name}", rows) if rows else ""


def _grid(title: str, rows: list[tuple[str, str]]) -> str:
    """Names and values in HTML. It is no table, because each notebook restyles those."""
    cells = "".join(f'<div style="opacity:.75">{name}</div><div>{value}</div>' for name, value in rows)
    grid = "display:grid;grid-template-columns:auto auto;gap:.15em 1em;justify-content:start"
    return f'<div><b>{title}</b><div style="{grid}">{cells}</div></div>'


def _frame(estimator: Any, summary: str, body: str) -> str:
    """It sets no colour of text or background, and so suits light and dark themes."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px/1.4 Helvetica,Arial,sans-serif">'
        f'<div><span style="font-family:monospace">{escape(repr(estimator))}</span></div>'
        f'<div style="opacity:.75">{summary}</div>{body}</div>'
    )
