"""Loads changed model files, with their checksums repaired, under a cap on memory and time. Linux only.

    python tests/file/fuzz_model_file.py [CASES] [FIRST_SEED]

Loading must give a model or ValueError. A model that loads is then used, which may raise any ordinary
exception, but must not panic, crash or hang.
"""

import collections
import contextlib
import faulthandler
import io
import json
import pickle
import random
import resource
import sys
import warnings
from pathlib import Path

from model_parts import pack, unpack, varint, with_checksum
from model_samples import FOLDER, ROWS, training_data

import quickwood as qw

SPARE_MEMORY = 1 << 30
SECONDS_FOR_A_CASE = 60
INTEGERS = [0, 1, 2, 63, 64, 127, 2**16, 2**28, 2**31, 2**32 - 1, 2**32, 2**35 + 4, 2**63, 2**64 - 1]
DOUBLES = [bytes.fromhex(bits)[::-1] for bits in ("7ff0", "fff0", "7ff8", "7fef", "ffef", "8000", "0001")]
VALUES = [None, True, -1, 0.5, 1e308, "", "x", "|O", "_model", [], [[]], {}, *INTEGERS, 10**30]
VALUES += [{"Model": 1}, {"ensemble": 1}, {"multiway": 1}]
USES = [
    lambda model: model.predict(ROWS),
    lambda model: model.predict_proba(ROWS),
    lambda model: model.apply(ROWS),
    lambda model: model.decision_path(ROWS),
    lambda model: model.feature_importances_,
    lambda model: model.estimators_samples_,
    lambda model: model.shap_values(ROWS),
    lambda model: repr(model.explain(ROWS)),
    lambda model: list(model.staged_predict(ROWS)),
    lambda model: qw.export_text(model[0]),
    lambda model: repr(model.report_),
    lambda model: model.proximity(ROWS),
    lambda model: model.predict_interval(ROWS, 0.5),
    lambda model: model.prune(n_leaves=2),
    lambda model: model.prune(ROWS, model.predict(ROWS)),
    lambda model: qw.export_text(getattr(model, "estimators_", [model])[0]),
    lambda model: model.save(io.BytesIO()),
    lambda model: pickle.loads(pickle.dumps(model)),
]


def repaired(data):
    return with_checksum(data[:-4])


def change_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        # Counts and sizes are near the start.
        at = rng.randrange(min(len(data), rng.choice([40, 10**9, 10**9])) + 1)
        new = rng.choice(
            [rng.randbytes(1), bytes([rng.randrange(16)]), varint(rng.choice(INTEGERS)), rng.choice(DOUBLES)]
        )
        # Most changes keep the length, or they would seldom get past the sizes of the trees.
        data[at : at + rng.choice([len(new)] * 4 + [0, 1, 9])] = new
    return data


def change_json(data, rng):
    description = json.loads(data)
    places, waiting = [], [description]
    while waiting:
        parent = waiting.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            waiting += [parent[key]] * isinstance(parent[key], dict | list)
    (parent, key), (other, other_key) = rng.sample(places, 2)
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = json.loads(json.dumps(rng.choice([rng.choice(VALUES)] * 2 + [other[other_key]])))
    return json.dumps(description).encode()


def changed_file(files, rng):
    data = rng.choice(files)
    version, sections = unpack(data)
    way = rng.random()
    if way < 0.05:
        return repaired(change_bytes(data, rng))
    if way < 0.35:
        sections[0] = change_json(sections[0], rng)
        return pack(version, sections)
    index = rng.choices(range(1, len(sections)), [len(section) + 1 for section in sections[1:]])[0]
    is_sealed = sections[index].startswith(b"\x89QW")
    if way < 0.4:
        sections[index] = rng.choice(unpack(rng.choice(files))[1])
    else:
        sections[index] = (repaired if is_sealed else bytes)(change_bytes(sections[index], rng))
    return pack(version, sections)


def try_file(data):
    try:
        model = qw.load(io.BytesIO(data))
    except ValueError:
        return "refused"
    for use in USES:
        with contextlib.suppress(Exception):  # A panic is a BaseException.
            use(model)
    return "loaded"


def saved(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def boosters():
    X, y, labels, _, _ = training_data()
    options = {"max_depth": 2, "random_state": 0}
    return [
        qw.HistGradientBoostingClassifier(max_iter=2, **options).fit(X, labels),
        qw.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.9], max_iter=2, **options).fit(X, y),
        qw.GradientBoostingClassifier(n_estimators=2, subsample=0.5, **options).fit(X, y > 6),
    ]


def main(cases=10_000, first_seed=0):
    warnings.simplefilter("ignore")
    files = [path.read_bytes() for path in sorted(FOLDER.glob("*.qw"))]
    files += [saved(qw.load(io.BytesIO(data))) for data in files]
    files += map(saved, boosters())
    assert {try_file(data) for data in files} == {"loaded"}
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    outcomes = collections.Counter()
    for seed in range(first_seed, first_seed + cases):
        print(f"\rseed {seed}", end=" ", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
        outcomes[try_file(changed_file(files, random.Random(seed)))] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
