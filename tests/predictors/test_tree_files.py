"""Compiled loops check no index, so a damaged forest must be refused before they run."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenfold
from support import mixed_table
from tenfold.predictors.trees.layout import CHILD, COLUMN, SIDES


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A forest with mixed leaves and a column of many levels, its table, and its file."""
    X, y = mixed_table(n=300, classes=4)
    X["town"] = [f"t{row % 50}" for row in range(300)]
    model = tenfold.RandomForestClassifier(3, min_samples_split=12, calibrate=True).fit(X, y)
    path = tmp_path_factory.mktemp("forest") / "model.tenfold"
    tenfold.save(model, path)
    return model, X, path


def damaged(path, field, change, within=("members",)):
    """A copy of the file in which `change` has been applied to one field of the trees."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(entries["model.json"])
    fields = manifest["model"]["fitted"]["fields"]["model"]["fields"]
    for name in within:
        fields = fields[name]["fields"]
    if isinstance(fields[field], dict):
        name, stream = f"arrays/{fields[field]['array']}.npy", io.BytesIO()
        np.save(stream, change(np.load(io.BytesIO(entries[name]))))
        entries[name] = stream.getvalue()
    else:
        fields[field] = change(fields[field])
        entries["model.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path.with_name("damaged"), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path.with_name("damaged")


def put(where, value):
    def change(array):
        array[where] = value
        return array

    return change


def test_a_sound_file_opens(saved):
    model, X, path = saved
    for copy in (tenfold.load(damaged(path, "links", np.copy)), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert_array_equal(copy.oob_prediction_, model.oob_prediction_)


def test_each_kind_of_damage_is_refused(saved):
    model, _, path = saved
    first = model._model.members.tree(0)
    mixed = np.flatnonzero((first.links[:, COLUMN] == 0) & (first.links[:, SIDES] > 0))[0]
    town = np.flatnonzero(model._model.members.links[:, COLUMN] == 6)[0]
    leaf_list = first.links[mixed, SIDES]
    cases = [
        ("links", put((0, CHILD), 0), "lead onward"),
        ("links", put((0, CHILD), len(first.links) - 1), "lead onward"),
        ("links", put((0, CHILD), 2**32 - 1), "lead onward"),
        ("links", put((mixed, CHILD), 0), "lead onward"),
        ("links", put((0, CHILD), 3), "one parent"),
        ("links", put((0, COLUMN), 7), "columns that exist"),
        ("links", put((mixed, SIDES), 2**31), "no row onward"),
        ("links", put((mixed, SIDES), len(first.lists)), "start within"),
        ("links", put((town, SIDES), 10**6), "start within"),
        ("links", lambda links: links[:, :2].copy(), "three links"),
        ("links", lambda links: links.astype(np.int64), "type or shape of links"),
        ("values", lambda values: values[:-1], "three links"),
        ("values", put(mixed, 4), "classes that exist"),
        ("values", put(mixed, np.nan), "finite value"),
        ("lists", put(0, 1e9), "an empty list"),
        ("lists", put(leaf_list, np.nan), "end within"),
        ("lists", put(leaf_list, 3), "pairs"),
        ("lists", put(leaf_list + 1, -1), "classes that exist"),
        ("lists", put(leaf_list + 2, np.inf), "shares"),
        ("node_starts", put(1, -5), "end to end"),
        ("list_starts", put(-1, 10**9), "end to end"),
        ("node_starts", lambda starts: starts[:1], "at least one tree"),
        ("n_classes", lambda _: 10**12, "damaged"),
    ]
    for field, change, message in cases:
        with pytest.raises(tenfold.ModelFileError, match=message):
            tenfold.load(damaged(path, field, change))


def test_a_damaged_decision_tree_is_refused(tmp_path):
    model = tenfold.DecisionTreeRegressor(ccp_alpha=0, max_depth=3).fit(*mixed_table())
    tenfold.save(model, path := tmp_path / "tree.tenfold")
    leaf = model.nodes_["is_leaf"].idxmax()
    for within, field, change, message in [
        (("nodes", "routes"), "links", put((0, CHILD), 3), "one parent"),
        (("nodes", "routes"), "links", put((0, COLUMN), 99), "columns that exist"),
        (("nodes", "routes"), "values", put(leaf, 99), "their own numbers"),
        (("nodes",), "margins", lambda margins: margins[:-1], "for each node"),
        (("nodes",), "predictions", put(leaf, np.nan), "finite prediction"),
    ]:
        with pytest.raises(tenfold.ModelFileError, match=message):
            tenfold.load(damaged(path, field, change, within))


def test_the_trees_do_not_grow_with_the_number_of_classes():
    X, y = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) % 200
    trees = tenfold.RandomForestClassifier(5).fit(X, y)._model.members
    assert trees.links.nbytes + trees.values.nbytes + trees.lists.nbytes < 24 * len(trees.values)
