"""What the single CART trees share: fitting, pruning and `tree_`."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from .._core import Model
from .._explain.pruning import PruningTable
from .._explain.shap import ExplainsPredictions
from .._interop import readers
from .._model.checks import NOT_NEGATIVE, Rules, check, seed_from, whole, words
from .._model.estimator import native
from .._model.folds import CV, STD_ERRORS, make_folds
from .._model.nodes import Tree
from .._model.problem import Problem, known_codes
from .._show import Description, ShowsTree, describe_cart
from .._table import Schema, read_numbers, read_weights
from .cart import Cart
from .tree_list import report_refit

_NOT_METADATA = {"check_input": metadata_routing.UNUSED}


@dataclass(kw_only=True, eq=False, repr=False)
class BaseDecisionTree(ShowsTree, ExplainsPredictions, Cart):
    """One binary tree. Methods take `check_input`, as scikit-learn's do, but input is always checked."""

    splitter: str = "best"
    cv: Any = 10

    _rules: ClassVar[Rules] = {
        **Cart._rules,
        "splitter": (words("best", "random"),),
        "ccp_alpha": (NOT_NEGATIVE, words(*STD_ERRORS)),
        "cv": CV,
    }
    # Whether this tree came out of a forest.
    _is_member = False
    __metadata_request__fit = __metadata_request__predict = __metadata_request__predict_proba = _NOT_METADATA

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on a table or sparse matrix X, with labels or numbers y and optional row weights."""
        self._check_params()
        problem = self._read(X, y, sample_weight)
        problem.weigh_classes(getattr(self, "class_weight", None), by_weight=False)
        growth, seed = self._growth(problem), seed_from(self.random_state)
        folds = make_folds(self.cv, problem, seed) if isinstance(self.ccp_alpha, str) else []
        training, state = self._rank(problem), dict[str, Any]()
        if isinstance(self.ccp_alpha, str):
            std_errors = STD_ERRORS[self.ccp_alpha]
            model, alpha, rows = training.fit_validated_tree(growth, seed, folds, std_errors, self.n_jobs)
            state.update(ccp_alpha_=alpha, pruning_table_=PruningTable.from_rows(rows, alpha))
        else:
            model = training.fit_tree(growth, seed, self.n_jobs)
        schema = problem.schema_of(model, training, self.n_jobs)
        self._adopt_tree(schema, problem.labels, problem.n_outputs, model, **state)
        report_refit(self)
        return self

    def _adopt_tree(
        self,
        schema: Schema,
        labels: list[np.ndarray] | None,
        n_outputs: int,
        model: Model,
        **state: Any,
    ) -> None:
        n_classes = np.array([1] * n_outputs if labels is None else [len(one) for one in labels], np.intp)
        state.setdefault("max_features_", self._count_features(schema.n_features, schema.identifiers))
        self._adopt(
            schema, labels, n_outputs, _model=model, _tree=Tree(model, schema.n_features, n_classes), **state
        )

    def _encode(self, X: Any) -> Any:
        # scikit-learn's forests hide column names from their trees, so users give those bare arrays.
        if self._is_member and (sparse.issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.names)):
            return native(
                self._fitted_schema().nameless.encode(X, owner=type(self).__name__, use=self._use())
            )
        return super()._encode(X)

    def _splits_at_random(self) -> bool:
        return self.splitter == "random"

    @property
    def tree_(self) -> Tree:
        """The nodes, as read-only arrays. scikit-learn's exports and shap are refused those they misread."""
        self._fitted_schema()
        tree: Tree = readers.hand_over(self, vars(self)["_tree"])
        return tree

    def _describe(self) -> Description:
        return describe_cart(self.tree_, self._fitted_model().nodes(0).impurity_name())

    def get_depth(self) -> int:
        """The most splits on a path from the root."""
        return self._fitted_model().nodes(0).depth()

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._fitted_model().nodes(0)) + 1) // 2

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of each row's leaf."""
        return self._fitted_model().apply(self._encode(X), self.n_jobs)[:, 0].astype(np.intp)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """A sparse (rows, nodes) matrix with 1 for each node that a row passes."""
        return self._paths(X)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy, and give its `ccp_alphas` and its leaves' weighted `impurities` at each."""
        whole_tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = whole_tree._fitted_model().nodes(0).pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def prune(
        self,
        X_val: Any = None,
        y_val: Any = None,
        *,
        ccp_alpha: float | None = None,
        cp: float | None = None,
        n_leaves: int | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """A pruned copy of this fitted tree, without refitting. Give one of:

        - `ccp_alpha`: the price of a leaf, as in the parameter;
        - `cp`: that price as a share of the root's impurity, in the manner of rpart;
        - `n_leaves`: the most leaves to keep;
        - `X_val` and `y_val`: rows that the tree has not seen, on which the result has the least loss.
          As in `fit`, they are weighed by `class_weight` and by any `sample_weight`.
        """
        model, owner = self._fitted_model(), f"{type(self).__name__}.prune"
        if sum(way is not None for way in (X_val, ccp_alpha, cp, n_leaves)) != 1 or (X_val is None) != (
            y_val is None
        ):
            raise ValueError("prune takes exactly one of: ccp_alpha, cp, n_leaves, or X_val with y_val.")
        if sample_weight is not None and X_val is None:
            raise ValueError("prune takes sample_weight only with X_val and y_val, whose rows it weighs.")
        pruned: Any = copy.copy(self)
        if isinstance(self.ccp_alpha, str):
            pruned.ccp_alpha = getattr(self, "ccp_alpha_", 0.0)
        if cp is not None:
            check(owner, "cp", cp, (NOT_NEGATIVE,))
            ccp_alpha = float(cp * model.nodes(0).stats()[2][0])
        if ccp_alpha is not None:
            check(owner, "ccp_alpha", ccp_alpha, (NOT_NEGATIVE,))
            model = model.pruned(ccp_alpha) if ccp_alpha > 0 else model
            pruned.ccp_alpha = max(ccp_alpha, pruned.ccp_alpha)
        elif n_leaves is not None:
            check(owner, "n_leaves", n_leaves, (whole(1),))
            model = model.pruned_to(n_leaves)
        else:
            model = model.pruned_against(*self._read_validation(X_val, y_val, sample_weight, owner))
        kept = {name: vars(self)[name] for name in ("classes_", "max_features_") if name in vars(self)}
        pruned._adopt_tree(self._schema, self._labels, self.n_outputs_, model, **kept)
        return pruned

    def _read_validation(self, X: Any, y: Any, sample_weight: Any, owner: str) -> tuple[Any, Any, Any]:
        """Rows to prune against, their targets and their weights, as the core takes them."""
        matrix = self._schema.encode(X, owner=owner, use=self._use())
        n_rows = matrix.shape[0]
        weights = read_weights(1.0 if sample_weight is None else sample_weight, n_rows)
        if self._labels is None:
            return native(matrix), read_numbers(y, n_rows, owner=owner), weights
        codes = known_codes(y, n_rows, self._labels, owner)
        if np.isnan(codes).all():
            raise ValueError(f"y_val holds none of the tree's classes, {self._labels[0].tolist()}.")
        # A row of an unknown class is wrong in every subtree, so it has no say in the balance of the classes.
        known = np.nan_to_num(codes).astype(np.uint32), self._labels, weights * ~np.isnan(codes).all(axis=1)
        problem = Problem(self._schema, matrix, *known)
        problem.weigh_classes(getattr(self, "class_weight", None), by_weight=False)
        return native(matrix), codes + np.cumsum([0, *map(len, self._labels[:-1])]), problem.weights
