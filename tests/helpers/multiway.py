"""Trees that are written out as descriptions, for the tests of text and pictures."""

import numpy as np
import pandas as pd

from quickwood._model.estimator import Estimator
from quickwood._show import Branch, Description, Equation, ShownNode, ShowsTree, Term
from quickwood._table import learn

WEATHER = pd.DataFrame({"sky": ["fog", "rain", "snow", "sun", None], "wind": [1.0, 2, 3, 4, np.nan]})


class Described(ShowsTree, Estimator):
    def fit(self, nodes, labels=None, X=WEATHER):
        self._adopt(learn(X, owner="Described")[0], labels and [np.array(labels)], 1, _nodes=nodes)
        return self

    def _describe(self):
        return Description(self._nodes.__getitem__)


def classifier():
    skies = [Branch(1, levels=[0, 1], takes_missing=True), Branch(2, levels=[2]), Branch(3, others=True)]
    winds = [
        Branch(4, up_to=1.5, takes_missing=True),
        Branch(5, 1.5, 3.5, takes_missing=True),
        Branch(6, 3.5, takes_missing=True),
    ]
    nodes = [
        ShownNode(value=[0.4, 0.6], weight=10, feature=0, branches=skies, note="p = 0.003"),
        ShownNode(value=[1, 0], weight=2.5),
        ShownNode(value=[0.4, 0.6], weight=0),
        ShownNode(value=[0.2, 0.8], weight=7.5, feature=1, branches=winds),
        ShownNode(value=[0, 1], weight=3.25),
        ShownNode(value=[0, 1], weight=2.75),
        ShownNode(value=[1, 0], weight=1.5),
    ]
    return Described().fit(nodes, ["stay", "play"])


def regressor():
    line = Equation(1.5, [Term(-0.00002, 1), Term(3.0, 0, levels=[1, 2])])
    nodes = [
        ShownNode(
            value=5, weight=10, feature=1, branches=[Branch(1, up_to=2.5), Branch(2, 2.5, takes_missing=True)]
        ),
        ShownNode(value=2, weight=4, equation=line),
        ShownNode(value=7, weight=6, equation=Equation(7.0)),
    ]
    return Described().fit(nodes)


def chain(depth):
    """Each split sends one row to a leaf on its left."""
    nodes = []
    for level in range(depth):
        branches = [
            Branch(2 * level + 1, up_to=level + 0.5),
            Branch(2 * level + 2, level + 0.5, takes_missing=True),
        ]
        nodes.append(ShownNode(value=[0.5, 0.5], weight=depth - level + 1, feature=1, branches=branches))
        nodes.append(ShownNode(value=[level % 2, 1 - level % 2], weight=1))
    return Described().fit([*nodes, ShownNode(value=[1, 0], weight=1)], ["odd", "even"])


def fan(n_levels):
    """One split, with a leaf for each level. Later levels have more rows."""
    branches = [Branch(level + 1, levels=[level]) for level in range(n_levels)]
    root = ShownNode(value=0, weight=n_levels * (n_levels + 1) / 2, feature=0, branches=branches)
    leaves = [ShownNode(value=level, weight=level + 1) for level in range(n_levels)]
    return Described().fit([root, *leaves], X={"town": [f"t{level:04}" for level in range(n_levels)]})
