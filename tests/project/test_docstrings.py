"""The docstrings of the public API list the real parameters and attributes, and their examples run."""

import doctest
import inspect
import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_classifier

import quickwood as qw
import quickwood.dask

PUBLIC = [getattr(qw, name) for name in qw.__all__]
ESTIMATORS = [item for item in PUBLIC if inspect.isclass(item) and issubclass(item, BaseEstimator)]
FUNCTIONS = [qw.load, qw.merge, qw.export_text, qw.export_rules, qw.export_graphviz, qw.plot_tree]
FUNCTIONS += [
    qw.datasets.load_churn,
    quickwood.dask.fit,
    quickwood.dask.predict,
    quickwood.dask.predict_proba,
]


def name_of(item):
    return item.__name__


def entries(documented, section):
    """The entries of a numpydoc section, as {name: what follows the colon}."""
    body = re.search(
        rf"^{section}\n-+\n(.*?)(?=^[A-Z][\w ]+\n-+$|\Z)", inspect.getdoc(documented), re.M | re.S
    )
    headings = re.findall(r"^(\w[\w., ]*?)(?: : (.*))?$", body[1] if body else "", re.M)
    return {name: rest for names, rest in headings for name in names.split(", ")}


def own_methods(estimator_class):
    for name, method in inspect.getmembers(estimator_class, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("quickwood"):
            yield method


@pytest.mark.parametrize("estimator_class", ESTIMATORS, ids=name_of)
def test_the_parameters_are_the_real_ones_with_their_defaults(estimator_class):
    listed = {
        name: eval(rest.split("default=")[1]) for name, rest in entries(estimator_class, "Parameters").items()
    }
    assert listed == estimator_class().get_params()


@pytest.mark.parametrize("estimator_class", ESTIMATORS, ids=name_of)
def test_the_attributes_are_those_of_a_fitted_estimator(estimator_class):
    model = estimator_class()
    if "oob_score" in model.get_params():
        model.set_params(bootstrap=True, oob_score=True, random_state=0)
    elif "cv" in model.get_params():
        model.set_params(ccp_alpha="cv", random_state=0)
    elif "subsample" in model.get_params():
        model.set_params(subsample=0.5, random_state=0)
    x = np.arange(40.0)
    model.fit({"x": x}, x > 20 if is_classifier(model) else x)
    real = {name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name) and hasattr(model, name)}
    assert set(entries(estimator_class, "Attributes")) == real


@pytest.mark.parametrize("estimator_class", ESTIMATORS, ids=name_of)
def test_see_also_points_at_things_that_exist(estimator_class):
    names = entries(estimator_class, "See Also")
    assert names
    for name in names:
        assert hasattr(
            qw if name.startswith("quickwood.") else estimator_class, name.removeprefix("quickwood.")
        )


@pytest.mark.parametrize("documented", [*ESTIMATORS, qw.merge, qw.export_text, qw.export_rules], ids=name_of)
def test_the_example_gives_what_it_shows(documented):
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(documented), {}, name_of(documented), None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted > 0
    assert failed == 0


def test_functions_and_methods_document_the_arguments_that_they_take():
    for function in {*FUNCTIONS, *(method for one in ESTIMATORS for method in own_methods(one))}:
        assert function.__doc__, function.__qualname__
        if listed := entries(function, "Parameters"):
            assert set(listed) == set(inspect.signature(function).parameters) - {"self"}, (
                function.__qualname__
            )
