"""The description of each parameter, written once and added to the docstring of each class that takes it."""

import dataclasses
import inspect
import textwrap
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

_PARAMETERS = {
    "n_estimators": (
        'int or "auto"',
        'The number of trees. "auto" adds trees until the out-of-bag loss stops falling, up to 1,000.',
    ),
    "criterion": (
        "str",
        'What splits reduce. For classes: "gini", "entropy" (or "log_loss") or "gain_ratio". '
        'For numbers: "squared_error", "absolute_error" or "poisson".',
    ),
    "splitter": ('"best" or "random"', "Search each feature for its best split, or try one at random."),
    "max_depth": ("int or None", "The most splits on a path from the root."),
    "min_samples_split": (
        "int or float",
        "The fewest rows in a node that may be split. A float is a share of the rows.",
    ),
    "min_samples_leaf": ("int or float", "The fewest rows in a leaf. A float is a share of the rows."),
    "min_weight_fraction_leaf": ("float", "The least share of the tree's weight in a leaf."),
    "max_features": (
        'int, float, "sqrt", "log2" or None',
        "How many features each node searches, drawn from those that vary in it. A float is a "
        "share; None is all.",
    ),
    "max_leaf_nodes": ("int or None", "Grow the best splits first, up to this many leaves."),
    "min_impurity_decrease": (
        "float",
        "The least fall in the tree's weighted impurity that is worth a split.",
    ),
    "ccp_alpha": (
        "float",
        'The price of a leaf in cost-complexity pruning. Single trees also take "cv", the smallest '
        "tree within "
        'one standard error of the best in cross-validation, and "cv_min", the best.',
    ),
    "cv": (
        "int, splitter or list",
        'The folds for `ccp_alpha="cv"`: a count (shuffled, and stratified for classes), a '
        "scikit-learn splitter, "
        "(train, test) pairs, or each row's fold number.",
    ),
    "confidence": (
        "float or None",
        "The confidence factor of pruning, up to 0.5. Lower prunes more; None does not prune.",
    ),
    "subtree_raising": ("bool", "Let pruning put a node's heaviest subtree in its place."),
    "alpha_merge": ("float", "Merge two groups of categories while their p-value is above this."),
    "alpha_split": ("float", "Split a node only if the best p-value is at most this."),
    "bonferroni": ("bool", "Multiply each p-value by the number of ways to group the categories."),
    "selection": (
        '"1d" or "2d"',
        "Test each feature alone, or each pair too, which finds interactions and takes time square in them.",
    ),
    "alpha": ("float", "The level of the tests of means and, if none passes it, of spreads."),
    "pruning": ("bool", "Replace a subtree by one equation where that is expected to do as well."),
    "smoothing": (
        "float",
        "How many rows a parent's equation counts as, when blended with its child's. 0 does not smooth.",
    ),
    "monotonic_cst": (
        "list of -1, 0 and 1, or None",
        "For each feature, whether the prediction (for two classes, the second's probability) may only fall "
        "with it, do either, or only rise.",
    ),
    "categorical_features": (
        '"from_dtype", None, names, indices or a mask',
        "The columns to split as unordered categories. By default, the category, enum and text columns.",
    ),
    "unseen": (
        '"warn", "error" or "ignore"',
        'What prediction does with a level that training never saw. "warn" treats it as missing, and warns '
        'if a column has far more of them than its training counts foretold. "error" refuses any. "ignore" '
        "is silent.",
    ),
    "frequency_weights": (
        "bool",
        "Whether `sample_weight` says how many rows each row stands for. If False, only the weights' "
        "ratios matter.",
    ),
    "max_bins": ("int or None", "Cut numeric features into at most this many bins first. None is exact."),
    "binning": ('"quantile", "uniform" or "kmeans"', "How `max_bins` places the bins."),
    "max_time": ("float or None", "Stop growing after this many seconds, and keep a valid model."),
    "n_jobs": (
        "int or None",
        "The number of threads. None is every usable core, up to OMP_NUM_THREADS. Results never "
        "depend on it.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the draws of rows and features, and breaks ties."),
    "class_weight": (
        '"balanced", dict, list of dicts or None',
        'A factor for each class\'s row weights. Forests also take "balanced_subsample", which '
        "balances each bag.",
    ),
    "bootstrap": (
        "bool",
        "Draw each tree's rows, with weights as chances. If False, each tree has all rows, weighted.",
    ),
    "replace": (
        "bool",
        "Whether a row can be drawn again. If False, 63.2% are drawn unless `max_samples` says otherwise.",
    ),
    "max_samples": (
        "int, float or None",
        "The number of draws for each tree. A float is a share of the rows.",
    ),
    "class_sampling": (
        '"under", "over", "stratified", dict or None',
        "Draw from each class apart: as many as the rarest has, the commonest has, it has, or "
        "`{label: rows}`.",
    ),
    "oob_score": (
        "bool or callable",
        "Score each row by the trees that did not see it: by accuracy, R2, or `oob_score(y, predicted)`. "
        "A metric of probabilities, such as `roc_auc_score`, gets probabilities.",
    ),
    "voting": ('"soft" or "hard"', "Average the trees' probabilities, or count their votes."),
    "quantiles": ("bool", "Keep what `predict_quantiles` and `predict_interval` need."),
    "warm_start": ("bool", "Keep the fitted trees, and add more up to `n_estimators`."),
    "verbose": ("int", "Above 0, show a progress bar while fitting."),
}


def documented(cls: T) -> T:
    """Append the NumPy-style list of a dataclass's parameters to its docstring."""
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    estimator: Any = cls
    for field in sorted(dataclasses.fields(estimator), key=lambda field: list(_PARAMETERS).index(field.name)):
        kind, text = _PARAMETERS[field.name]
        lines += [
            f"{field.name} : {kind}, default={field.default!r}",
            textwrap.indent(textwrap.fill(text, 90), "    "),
            "",
        ]
    cls.__doc__ = "\n".join(lines)
    return cls
