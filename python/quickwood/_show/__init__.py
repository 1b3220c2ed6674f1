"""Shows trees as text, rules and pictures. `description.py` says what an estimator must supply."""

from .cart import describe_cart
from .description import Branch, Description, Equation, Node, Size, Term
from .notebook import ShowsTree
from .text import export_rules, export_text

__all__ = [
    "Branch",
    "Description",
    "Equation",
    "Node",
    "ShowsTree",
    "Size",
    "Term",
    "describe_cart",
    "export_rules",
    "export_text",
]
