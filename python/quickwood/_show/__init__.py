"""Shows trees as text, rules and pictures. `description.py` says what an estimator must supply."""

from .cart import describe_cart
from .description import Branch, Description, Equation, ShownNode, Size, Term
from .dot import export_graphviz
from .notebook import ShowsBooster, ShowsForest, ShowsTree
from .plots import plot_tree
from .text import export_rules, export_text

__all__ = [
    "Branch",
    "Description",
    "Equation",
    "ShownNode",
    "ShowsBooster",
    "ShowsForest",
    "ShowsTree",
    "Size",
    "Term",
    "describe_cart",
    "export_graphviz",
    "export_rules",
    "export_text",
    "plot_tree",
]
