"""Pickles and copies keep everything, and neither they nor model files name anything private."""

import copy
import copyreg
import datetime
import io
import json
import pickle
import pickletools
import re
import threading
import zoneinfo

import cloudpickle
import numpy as np
import pytest
from model_parts import unpack
from model_samples import ROWS, answers, answers_of_objects, fit_samples, objects_to_pickle, training_data
from numpy.testing import assert_array_equal

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

X, _, LABELS, _, _ = training_data()


@pytest.fixture(scope="module")
def models():
    return dict(fit_samples())


@pytest.fixture(scope="module")
def objects():
    return objects_to_pickle()


def small_forest(cls=qw.RandomForestClassifier, **options):
    return cls(3, max_depth=2, random_state=0, **options).fit(X, LABELS)


def pickled(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


def private_names(data):
    """The paths into quickwood, and the names with a leading underscore, that a pickle holds."""
    texts = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    # NumPy names this function for every array.
    return {text for text in texts if text.startswith(("_", "quickwood."))} - {"_reconstruct"}


def test_no_pickle_names_anything_private(models, objects):
    # Other libraries' objects, such as the splitter and the pipeline, have private attributes of their own.
    ours = {name: value for name, value in objects.items() if name != "pipeline"}
    for name, value in {**models, **ours, "class": qw.M5Regressor, "method": models["m5"].predict}.items():
        assert private_names(pickle.dumps(value, protocol=4)) == set(), name
    assert b"quickwood." not in pickle.dumps(objects["pipeline"])


def test_a_pickle_names_the_public_class():
    assert b"cquickwood\nRandomForestClassifier\n" in pickle.dumps(small_forest(), protocol=2)


def test_no_file_has_a_private_name_as_a_key(models):
    for name, model in models.items():
        file = io.BytesIO()
        model.save(file)
        _, (description, *_) = unpack(file.getvalue())
        assert re.findall(r'"([_A-Z]\w*)":', description.decode()) == [], name


def test_the_stored_names_of_records_do_not_change(objects):
    """They are fields of private classes, but stored models depend on them. A new one needs a default."""
    stored = {}
    for name in ("pruning_table", "class_report", "number_report", "importances", "explanation", "node"):
        _, (kind, _, parts) = copyreg.dispatch_table[type(objects[name])](objects[name])
        stored[kind] = " ".join(parts)
    assert stored == {
        "pruning_table": "alpha n_leaves train_error cv_error std_error chosen",
        "class_report": "score metric n_rows curve scored_on loss training_curve classes outcomes",
        "number_report": "score metric n_rows curve scored_on loss training_curve rmse mae r2 "
        "quantiles coverage",
        "importances": "names mean std_error kind measure",
        "explanation": "values expected_value data targets schema has_classes scale predictions target_noun",
        "multiway_node": "value weight impurity children feature cuts levels gaps statistic "
        "degrees_of_freedom log_p_value intercept terms",
    }


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_keeps_every_answer(models, objects, protocol):
    for name, model in models.items():
        assert json.dumps(answers(pickled(model, protocol))) == json.dumps(answers(model)), name
    assert answers_of_objects(pickled(objects, protocol)) == answers_of_objects(objects)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_what_a_file_leaves_out_is_kept(duplicate):
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    labels = np.array([datetime.datetime(2024, month, 1, tzinfo=paris) for month in (1, 7)] * 10)
    rows = {"unsplit": ["a", "a", "b", "b"] * 5, "x": [0, 1] * 10}
    tree = qw.DecisionTreeClassifier(random_state=np.random.RandomState(0)).fit(rows, labels)
    tree.hook = print
    tree.owner = [tree]
    twin = duplicate(tree)
    assert twin.categories_[0].tolist() == ["a", "b"]
    assert [label.tzinfo for label in twin.classes_] == [label.tzinfo for label in tree.classes_]
    assert isinstance(twin.random_state, np.random.RandomState)
    assert twin.hook is print
    assert twin.owner[0] is (tree if duplicate is copy.copy else twin)
    assert vars(twin).keys() == vars(tree).keys()


def test_classes_that_the_user_replaced_are_kept():
    forest = small_forest()
    forest.classes_ = np.array(["H", "L", "M"])
    assert_array_equal(pickled(forest).predict(ROWS), forest.predict(ROWS))


def test_a_warm_start_goes_on_as_if_never_pickled():
    forest = qw.RandomForestClassifier(3, warm_start=True, oob_score=True).fit(X, LABELS)
    twin = pickled(forest)
    for one in (forest, twin):
        one.set_params(n_estimators=6).fit(X, LABELS)
    assert_array_equal(twin.oob_decision_function_, forest.oob_decision_function_)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_of_an_edited_forest_has_its_own_list_of_trees(duplicate):
    forest = small_forest()
    del forest.estimators_[0]
    twin = duplicate(forest)
    assert_array_equal(twin.predict_proba(ROWS), forest.predict_proba(ROWS))
    del twin.estimators_[0]
    assert (len(twin), len(forest)) == (1, 2)


def test_a_shallow_copy_shares_the_trees():
    forest = small_forest()
    assert copy.copy(forest)._model is forest._model


def test_the_trees_of_a_forest_store_their_levels_once():
    levels = [f"level number {index}" for index in range(500)]
    forest = qw.RandomForestRegressor(20, max_depth=1).fit({"c": levels * 2, "x": range(1000)}, range(1000))
    assert pickle.dumps(forest.estimators_).count(levels[-1].encode()) == 1


class ForestWithLock(qw.RandomForestClassifier):
    """Leaves out what cannot be pickled, in the way that Python's manual shows."""

    def fit(self, X, y):
        self.lock = threading.Lock()
        return super().fit(X, y)

    def __getstate__(self):
        state = dict(super().__getstate__())
        del state["lock"]
        return state

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.lock = threading.Lock()


class ForestWithVersion(qw.RandomForestClassifier):
    """Wraps its state in something that is not a dict."""

    def __getstate__(self):
        return 1, super().__getstate__()

    def __setstate__(self, state):
        super().__setstate__(state[1])


@pytest.mark.parametrize("cls", [ForestWithLock, ForestWithVersion])
@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_a_subclass_may_pickle_itself_in_its_own_way(cls, duplicate):
    forest = small_forest(cls)
    twin = duplicate(forest)
    assert type(twin) is cls
    assert vars(twin).keys() == vars(forest).keys()
    assert_array_equal(twin.predict_proba(ROWS), forest.predict_proba(ROWS))


def test_cloudpickle_takes_a_local_subclass_and_a_lambda():
    class Local(qw.RandomForestClassifier):
        pass

    forest = small_forest(Local, oob_score=lambda truth, predicted: 0.25)
    data = cloudpickle.dumps(forest)
    assert b"quickwood._" not in data
    twin = pickle.loads(data)
    assert twin.oob_score(None, None) == twin.oob_score_ == 0.25
    assert_array_equal(twin.predict(ROWS), forest.predict(ROWS))


@pytest.mark.parametrize(("kind", "version"), [("estimator", 3), ("booster", 2)])
def test_a_pickle_from_a_later_version_asks_for_an_upgrade(kind, version):
    with pytest.raises(ValueError, match="upgrade quickwood"):
        qw.unpickle(kind, version, {})
