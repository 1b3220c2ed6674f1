"""Proximities against a comparison of every pair's leaves."""

import numpy as np
import pytest
from explain_cases import CASES, case
from numpy.testing import assert_array_equal

import quickwood as qw


@pytest.mark.parametrize("name", CASES)
def test_proximity_is_the_share_of_common_leaves(name):
    c = case(name)
    leaves = c.forest.apply(c.X)
    shares = (leaves[:, None] == leaves).mean(axis=2)
    assert_array_equal(c.forest.proximity(c.X), shares)
    assert_array_equal(c.forest.proximity(c.X[:7], c.X[100:]), shares[:7, 100:])
    for k, others, whole in (1, None, shares), (5, c.X[100:], shares[:, 100:]), (10**12, None, shares):
        nearest = c.forest.proximity(c.X, others, top_k=k)
        kept = nearest.toarray()
        assert nearest.has_canonical_format and nearest.data.all() and np.diff(nearest.indptr).max() <= k
        assert_array_equal(kept[kept > 0], whole[kept > 0])
        assert_array_equal(np.sort(kept)[:, -k:], np.sort(whole)[:, -k:])


def test_many_rows_in_huge_leaves_have_neighbours_but_no_dense_matrix():
    X = np.random.default_rng(0).random((100_000, 2))
    forest = qw.RandomForestClassifier(10, random_state=0).fit(X[:2000], X[:2000].sum(axis=1) > 1.8)
    nearest = forest.proximity(X, top_k=3)
    assert nearest.shape == (100_000, 100_000) and nearest.nnz == 300_000
    assert_array_equal(np.sort(nearest[:20].toarray())[:, -3:], np.sort(forest.proximity(X[:20], X))[:, -3:])
    with pytest.raises(ValueError, match=r"74.5 GiB.*top_k"):
        forest.proximity(X)


@pytest.mark.parametrize("top_k", [0, 2.0, "3"])
def test_a_bad_top_k_is_refused(top_k):
    with pytest.raises(ValueError, match="'top_k' parameter"):
        case("numbers").forest.proximity(case("numbers").X, top_k=top_k)
