"""`save`, `load` and pickle give back the same model, and a save is all or nothing."""

import copy
import copyreg
import dataclasses
import datetime
import io
import os
import pickle
import stat

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

EXPORTS = [getattr(qw, name) for name in qw.__all__]
ESTIMATORS = [cls for cls in EXPORTS if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
NODE_ARRAYS = ["children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"]
NODE_ARRAYS += ["impurity", "n_node_samples", "weighted_n_node_samples", "left_levels"]

rng = np.random.default_rng(0)
N = 300
X = pd.DataFrame(
    {
        "x": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
        "whole": rng.integers(0, 10**7, N),
        "few": rng.choice(["a", "é", "<b>"], N),
        "many": pd.Categorical(rng.integers(0, 100, N)),
        "grade": pd.Categorical(rng.choice(["low", "high"], N), ["low", "high"], ordered=True),
        "day": pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(rng.integers(0, 99, N), "D"),
    }
)
NUMBERS = (X.x.fillna(0) + (X.few == "a") + X.many.astype(int) % 2 + rng.normal(size=N) / 4).to_numpy()
CLASSES = np.array(["no", "maybe", "yes"])[np.digitize(NUMBERS, [0.3, 1.3])]
WEIGHTS = rng.random(N) * (rng.random(N) < 0.9)


def reloaded(model):
    file = io.BytesIO()
    model.save(file)
    return qw.load(io.BytesIO(file.getvalue()))


def assert_same(ours, theirs):
    """Equal in type and, for numbers, bit for bit."""
    if isinstance(ours, np.generic):
        ours, theirs = ours.item(), np.asarray(theirs).item()
    assert type(ours) is type(theirs)
    if isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_same(*(a.tolist() if a.dtype == object else a.tobytes() for a in (ours, theirs)))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        assert_same(list(ours.values()), [theirs[key] for key in ours])
    elif isinstance(ours, BaseEstimator):
        assert_same(ours.__getstate__(), theirs.__getstate__())
    elif dataclasses.is_dataclass(ours):
        assert_same(dataclasses.astuple(ours), dataclasses.astuple(theirs))
    elif type(ours).__module__.startswith("quickwood"):
        assert_same(
            *(copyreg.dispatch_table.get(type(one), type(one).__reduce__)(one) for one in (ours, theirs))
        )
    else:
        assert ours == theirs or (ours != ours and theirs != theirs)


def shipped(model):
    """The model as its file holds it: without the levels of the columns that it never splits."""
    model = copy.copy(model)
    model._schema = model._schema.withholding(model._fitted_model().uses)
    return model


def assert_same_model(model, other, rows=X):
    assert_same(model, other)
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(model, method):
            assert_same(getattr(model, method)(rows), getattr(other, method)(rows))
    for name in ("feature_importances_", "estimators_samples_", "categories_"):
        assert_same(getattr(model, name, None), getattr(other, name, None))
    for pair in zip(*(np.ravel(getattr(one, "estimators_", [one])) for one in (model, other)), strict=True):
        for name in NODE_ARRAYS if hasattr(pair[0], "tree_") else ():
            assert_same(*(getattr(tree.tree_, name) for tree in pair))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_every_estimator_comes_back_the_same(cls, tmp_path):
    model = cls(**({"n_estimators": 4} if "n_estimators" in cls().get_params() else {}))
    model.fit(X, CLASSES if is_classifier(model) else NUMBERS)
    model.save(tmp_path / "model.qw")
    joblib.dump(model, tmp_path / "model.joblib")
    assert_same_model(shipped(model), qw.load(str(tmp_path / "model.qw")))
    assert_same_model(model, joblib.load(tmp_path / "model.joblib"))
    assert_same_model(model, pickle.loads(pickle.dumps(model)))
    assert_same_model(model, copy.deepcopy(model))


@pytest.mark.parametrize("weights", [None, WEIGHTS, np.ceil(3 * WEIGHTS), WEIGHTS * 1e-200])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (qw.DecisionTreeClassifier(criterion="entropy", ccp_alpha="cv", cv=3), CLASSES),
        (qw.DecisionTreeClassifier(criterion="gain_ratio", class_weight={"no": 2.5}), CLASSES),
        (qw.DecisionTreeClassifier(min_samples_leaf=5), np.c_[NUMBERS > 0, NUMBERS.round()]),
        (qw.DecisionTreeRegressor(criterion="absolute_error", max_depth=4), NUMBERS),
        (qw.DecisionTreeRegressor(criterion="poisson", min_samples_leaf=3), NUMBERS.clip(0).round()),
        (qw.DecisionTreeRegressor(monotonic_cst=np.array([1, 0, 0, 0, 0, 0])), NUMBERS),
        (qw.DecisionTreeRegressor(max_leaf_nodes=9), np.c_[NUMBERS * 1e130, -0.0 * NUMBERS]),
        (qw.DecisionTreeRegressor(), np.ones(N)),
        (qw.RandomForestClassifier(4, oob_score=True, voting="hard", class_sampling="under"), CLASSES),
        (qw.RandomForestClassifier(4, class_sampling={"no": 9, "maybe": 9, "yes": 20}), CLASSES),
        (qw.RandomForestClassifier(4, class_weight="balanced_subsample", max_samples=50), CLASSES),
        (qw.RandomForestRegressor(4, oob_score=True, replace=False, max_samples=0.3), NUMBERS),
    ],
)
def test_options_and_weights(model, y, weights):
    model = clone(model).fit(X, y, sample_weight=weights)
    assert_same_model(shipped(model), reloaded(model))
    assert_same(model.predict(X), reloaded(model).predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-3, 7], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1.0, 2.0], np.float32),
        np.array(["no", "\U0001f332\n"]),
        np.array(["no", "yes"], object),
        np.array(["2024-01-01", "2025-01-01"], "datetime64[s]"),
        np.array([datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)]),
    ],
)
def test_labels_keep_their_type(labels):
    y = labels[(NUMBERS > 1).astype(int)]
    model = qw.RandomForestClassifier(3, oob_score=True, class_weight={labels[0]: 2}).fit(X, y)
    loaded = reloaded(model)
    assert_same(model.classes_, loaded.classes_)
    assert_same(model.predict(X), loaded.predict(X))
    assert_same(*(one.set_params(random_state=0).fit(X, y).predict_proba(X) for one in (model, loaded)))


def test_groups_sparse_rows_and_infinities():
    rows = sparse.random(N, 40, density=0.1, format="csr", random_state=0)
    rows.data[:4] = np.inf, -np.inf, 5e-324, 1e308
    model = qw.RandomForestRegressor(3).fit(rows, NUMBERS, groups=np.arange(N) // 7)
    assert_same_model(model, reloaded(model), rows)


def test_a_very_deep_tree():
    rows = np.arange(3000.0)[:, None]
    model = qw.DecisionTreeClassifier().fit(rows, np.arange(3000) % 2)
    assert model.get_depth() == 2999
    assert_same_model(model, reloaded(model), rows)


def test_trees_taken_from_forests_and_forests_made_of_others():
    forest = qw.RandomForestClassifier(4).fit(X, CLASSES)
    assert_same_model(shipped(forest[1]), reloaded(forest[1]))
    assert_same_model(shipped(forest[1].prune(n_leaves=4)), reloaded(forest[1].prune(n_leaves=4)))
    del forest.estimators_[0]
    assert len(reloaded(forest)) == 3
    merged = qw.merge([forest, qw.RandomForestClassifier(2).fit(X[:40], CLASSES[:40])])
    assert_same(merged.predict_proba(X), reloaded(merged).predict_proba(X))


@pytest.mark.parametrize("seed", [None, 3, np.random.RandomState(0), np.random.default_rng(0)])
def test_warm_start_goes_on_as_if_never_saved(seed):
    model = qw.RandomForestClassifier(3, warm_start=True, oob_score=True, random_state=seed).fit(X, CLASSES)
    loaded = reloaded(model)
    for one in (model, loaded):
        one.set_params(n_estimators=6, criterion="entropy").fit(X, CLASSES).set_params(random_state=None)
    assert_same_model(model, reloaded(loaded))


def macro_f1(truth, predicted):
    return f1_score(truth, predicted, average="macro")


@pytest.mark.parametrize(
    ("model", "name", "shown"),
    [
        (qw.RandomForestClassifier(4, oob_score=macro_f1), "oob_score", "macro_f1"),
        (qw.DecisionTreeClassifier(ccp_alpha="cv", cv=KFold(3)), "cv", "KFold"),
    ],
)
def test_a_parameter_that_is_code_must_be_given_again_to_refit(model, name, shown):
    code = getattr(model.fit(X, CLASSES), name)
    loaded = reloaded(reloaded(model))
    assert_same(model.predict_proba(X), loaded.predict_proba(X))
    with pytest.raises(ValueError, match=f"'{name}'.*{shown}.*set_params"):
        loaded.fit(X, CLASSES)
    assert_same_model(shipped(model), loaded.set_params(**{name: code}))
    assert type(getattr(pickle.loads(pickle.dumps(model)), name)) is type(code)


@pytest.mark.parametrize("columns", [X.columns[2:4], range(2, 4), ("few", "many"), np.array(["few", "many"])])
def test_parameters_in_other_containers(columns):
    model = qw.DecisionTreeRegressor(categorical_features=columns, random_state=np.int64(1)).fit(X, NUMBERS)
    assert_same(model.predict(X), clone(reloaded(model)).fit(X, NUMBERS).predict(X))


class Subclass(qw.DecisionTreeRegressor):
    pass


def test_what_cannot_be_saved_is_refused_and_leaves_the_file(tmp_path):
    path, model = tmp_path / "model.qw", qw.DecisionTreeRegressor().fit(X, NUMBERS)
    model.notes = {"trained": datetime.date(2024, 5, 1)}
    model.save(path)
    model.hook = print
    with pytest.raises(TypeError, match=r"'hook'.*pickle"):
        model.save(path)
    with pytest.raises(NotFittedError):
        qw.DecisionTreeRegressor().save(path)
    own = Subclass().fit(X, NUMBERS)
    with pytest.raises(TypeError, match=r"Subclass.*pickle"):
        own.save(path)
    assert_same_model(own, pickle.loads(pickle.dumps(own)))
    assert qw.load(path).notes == model.notes


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path = tmp_path / "model.qw"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        qw.DecisionTreeRegressor().fit(X, NUMBERS).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_over_a_file_keeps_its_links_and_mode(tmp_path):
    path, link = tmp_path / "model.qw", tmp_path / "latest.qw"
    path.touch(0o600)
    link.symlink_to(path)
    qw.DecisionTreeRegressor(max_depth=2).fit(X, NUMBERS).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert qw.load(path).get_depth() == 2


def test_text_that_is_not_valid_unicode_is_kept():
    name = os.fsdecode(b"caf\xe9") if os.name == "posix" else "caf\udce9"
    rows = {name: np.array([name, "tea"] * 5, object)}
    loaded = reloaded(qw.DecisionTreeClassifier().fit(rows, rows[name]))
    assert loaded.feature_names_in_.tolist() == [name]
    assert loaded.predict(rows).tolist() == rows[name].tolist()


def test_wrong_places_are_named(tmp_path):
    model = qw.DecisionTreeRegressor(max_depth=2).fit(X, NUMBERS)
    with pytest.raises(FileNotFoundError, match=r"absent.model\.qw"):
        model.save(tmp_path / "absent" / "model.qw")
    with pytest.raises(ValueError, match="is a folder"):
        model.save(tmp_path)
    with pytest.raises(TypeError, match="binary mode"):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match="binary mode"):
        qw.load(None)
    with pytest.raises(ValueError, match=r"not a quickwood model file.*pickle"):
        qw.load(io.BytesIO(pickle.dumps(model)))


def test_a_full_forest_takes_about_four_bytes_a_node():
    rows = np.random.default_rng(1).integers(0, 60, (4000, 10))
    model, file = qw.RandomForestClassifier(5).fit(rows[:, 1:], rows[:, 0] % 2), io.BytesIO()
    model.save(file)
    assert file.tell() < 4 * sum(tree.tree_.node_count for tree in model)


class Trickle(io.RawIOBase):
    """An unbuffered file, which may take fewer bytes than it is given, on a disk of limited size."""

    def __init__(self, room):
        self.room, self.data = room, b""

    def writable(self):
        return True

    def write(self, data):
        taken = bytes(data[: min(100, self.room - len(self.data))])
        if not taken:
            raise OSError("No space left on device")
        self.data += taken
        return len(taken)


def test_short_writes_are_completed_or_raise():
    model, file = qw.DecisionTreeRegressor().fit(X, NUMBERS), Trickle(room=10**6)
    model.save(file)
    assert_same(qw.load(io.BytesIO(file.data)).predict(X), model.predict(X))
    with pytest.raises(OSError, match="No space"):
        model.save(Trickle(room=len(file.data) - 1))


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root may give a file away")
def test_a_file_that_is_saved_over_keeps_its_owner(tmp_path):
    path = tmp_path / "model.qw"
    path.touch()
    os.chown(path, 1234, 5678)
    qw.DecisionTreeRegressor().fit(X, NUMBERS).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
