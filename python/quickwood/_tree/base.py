"""What the single CART trees share: fitting, pruning and `tree_`."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from .._core import Model
from .._explain.pruning import PRUNING_ATTRIBUTES, PruningTable
from .._explain.shap import ExplainsPredictions
from .._interop import readers
from .._model.checks import NOT_NEGATIVE, check, integers, seed_from
from .._model.docstrings import Attribute
from .._model.estimator import native
from .._model.folds import CCP_ALPHA_OR_CV, CV, STD_ERRORS, make_folds
from .._model.nodes import Tree
from .._model.parameters import SPLITTER
from .._model.problem import Problem, known_codes
from .._show import Description, ShowsTree, describe_cart
from .._table import Schema, read_numbers, read_weights
from .cart import Cart
from .tree_list import report_refit

_NOT_METADATA = {"check_input": metadata_routing.UNUSED}


@dataclass(kw_only=True, eq=False, repr=False)
class BaseDecisionTree(ShowsTree, ExplainsPredictions, Cart):
    """The base class of the estimators that are one CART tree. Use one of its subclasses.

    Methods take `check_input`, as scikit-learn's do, but ignore it: input is always checked.
    """

    ccp_alpha: float | str = CCP_ALPHA_OR_CV.field(0.0)
    splitter: str = SPLITTER.field("best")
    cv: Any = CV.field(10)

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("tree_", "Tree"),
        Attribute("max_features_", "int", "`max_features` as a number of features."),
        *PRUNING_ATTRIBUTES,
    )
    # Whether this tree came out of a forest.
    _is_member = False
    __metadata_request__fit = __metadata_request__predict = __metadata_request__predict_proba = _NOT_METADATA

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            An array, data frame, sparse matrix, list of rows or dict of columns. Text, categories, dates and
            missing values need no preprocessing.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Class labels for a classifier, and numbers for a regressor.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. A row with weight 0 is left out.
        check_input : bool, default=True
            Ignored. Input is always checked.

        Returns
        -------
        self
        """
        self._check_params()
        problem = self._read(X, y, sample_weight)
        problem.weigh_classes(getattr(self, "class_weight", None), by_weight=False)
        growth = self._growth(problem)
        seed = seed_from(self.random_state)
        folds = make_folds(self.cv, problem, seed) if isinstance(self.ccp_alpha, str) else []
        training = self._rank(problem)
        state: dict[str, Any] = {}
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
        n_classes = [1] * n_outputs if labels is None else [len(classes) for classes in labels]
        tree = Tree(model, schema.n_features, np.array(n_classes, np.intp))
        state.setdefault("max_features_", self._count_features(schema.n_features, schema.identifiers))
        self._adopt(schema, labels, n_outputs, _model=model, _tree=tree, **state)

    def _encode(self, X: Any) -> Any:
        # scikit-learn's forests hide column names from their trees, so users give those trees bare arrays.
        if self._is_member and (sparse.issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.names)):
            schema = self._fitted_schema().nameless
            return native(schema.encode(X, owner=type(self).__name__, use=self._use()))
        return super()._encode(X)

    def _splits_at_random(self) -> bool:
        return self.splitter == "random"

    def _fitted_tree(self) -> Tree:
        self._fitted_schema()
        tree: Tree = vars(self)["_tree"]
        return tree

    @property
    def tree_(self) -> Tree:
        """The nodes as read-only arrays, with the same names as in scikit-learn.

        scikit-learn's exports and the shap package get a ValueError instead if they would misread the tree.
        """
        tree: Tree = readers.tree_for_caller(self, self._fitted_tree())
        return tree

    def _describe(self) -> Description:
        return describe_cart(self._fitted_tree(), self._fitted_model().nodes(0).impurity_name())

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root to a leaf."""
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self._fitted_tree().n_leaves

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the leaf that each row of X reaches, as an index into the arrays of `tree_`."""
        return self._fitted_model().apply(self._encode(X), self.n_jobs)[:, 0].astype(np.intp)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """Return a sparse matrix of shape (n_rows, n_nodes), with 1 for each node that a row of X visits."""
        return self._paths(X)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree on X and y, and list the steps in which it would be pruned.

        Returns
        -------
        Bunch
            `ccp_alphas` has each value of `ccp_alpha` at which the tree gets smaller, and `impurities` the
            total weighted impurity of its leaves at that value.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = unpruned._fitted_model().nodes(0).pruning_path()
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
        """Return a pruned copy of this fitted tree, without refitting.

        Give exactly one of `X_val` with `y_val`, `ccp_alpha`, `cp` and `n_leaves`.

        Parameters
        ----------
        X_val, y_val : table and array-like, optional
            Validation rows that the tree has not seen. The result is the subtree with the least loss on them.
        ccp_alpha : float, optional
            The cost of a leaf, as in the constructor.
        cp : float, optional
            That cost as a fraction of the root's impurity, in the manner of R's rpart.
        n_leaves : int, optional
            The maximum number of leaves to keep.
        sample_weight : array-like, optional
            The weights of the validation rows. As in `fit`, `class_weight` applies too.

        Returns
        -------
        A fitted estimator of the same class.
        """
        model = self._fitted_model()
        owner = f"{type(self).__name__}.prune"
        n_given = sum(option is not None for option in (X_val, ccp_alpha, cp, n_leaves))
        if n_given != 1 or (X_val is None) != (y_val is None):
            raise ValueError("prune takes exactly one of: ccp_alpha, cp, n_leaves, or X_val with y_val.")
        if sample_weight is not None and X_val is None:
            raise ValueError("prune takes sample_weight only with X_val and y_val, whose rows it weighs.")
        pruned: Any = copy.copy(self)
        if isinstance(self.ccp_alpha, str):
            pruned.ccp_alpha = getattr(self, "ccp_alpha_", 0.0)
        if cp is not None:
            check(owner, "cp", cp, (NOT_NEGATIVE,))
            ccp_alpha = float(cp * self._fitted_tree().impurity[0])
        if ccp_alpha is not None:
            check(owner, "ccp_alpha", ccp_alpha, (NOT_NEGATIVE,))
            model = model.pruned(ccp_alpha) if ccp_alpha > 0 else model
            pruned.ccp_alpha = max(ccp_alpha, pruned.ccp_alpha)
        elif n_leaves is not None:
            check(owner, "n_leaves", n_leaves, (integers(1),))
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
        is_unknown = np.isnan(codes).all(axis=1)
        if is_unknown.all():
            raise ValueError(f"y_val holds none of the tree's classes, {self._labels[0].tolist()}.")
        # A row of an unknown class is wrong in every subtree, so it has no say in the balance of the classes.
        problem = Problem(
            schema=self._schema,
            matrix=matrix,
            y=np.nan_to_num(codes).astype(np.uint32),
            labels=self._labels,
            weights=weights * ~is_unknown,
        )
        problem.weigh_classes(getattr(self, "class_weight", None), by_weight=False)
        # The core numbers the classes of all the outputs in one sequence.
        first_channels = np.cumsum([0, *map(len, self._labels[:-1])])
        return native(matrix), codes + first_channels, problem.weights
