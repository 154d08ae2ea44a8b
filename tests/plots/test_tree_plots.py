from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression

import tenfold
from support import mixed_table
from tenfold import plots


def new_axes():
    return Figure((5.2, 3.4), layout="constrained").subplots()


@pytest.mark.parametrize("classes", [0, 3])
def test_no_words_overlap_in_a_tree_of_twenty_leaves(classes):
    kind = tenfold.DecisionTreeClassifier if classes else tenfold.DecisionTreeRegressor
    ax = plots.tree(
        kind(ccp_alpha=0, max_leaf_nodes=20).fit(*mixed_table(n=400, classes=classes)), ax=new_axes()
    )
    ax.figure.draw_without_rendering()
    assert sum("row" in text.get_text() for text in ax.texts) == 20
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_a_large_tree_is_drawn_to_a_depth():
    model = tenfold.DecisionTreeRegressor(ccp_alpha=0).fit(*mixed_table(n=400))
    for depth, least, most in [(None, 10, 20), (2, 4, 4)]:
        texts = plots.tree(model, max_depth=depth, ax=new_axes()).texts
        assert least <= sum("row" in text.get_text() for text in texts) <= most


def test_the_surface_is_the_prediction_with_other_columns_at_their_medians():
    X = np.random.default_rng(0).random((31, 3))
    model = LinearRegression().fit(X, X @ [1, 10, 0])
    surface = (
        plots.decision_regions(model, X, columns=[0, 2], points=5, ax=new_axes()).collections[0].get_array()
    )
    assert surface[:, 2].tolist() == pytest.approx(
        [(X[:, 0].min() + X[:, 0].max()) / 2 + 10 * np.median(X[:, 1])] * 5
    )


def test_regions_and_the_curve_of_a_forest_on_a_mixed_table():
    X, y = mixed_table(classes=3)
    model = tenfold.RandomForestClassifier(10).fit(X, y)
    ax = plots.decision_regions(model, X, y, columns=["a", "b"], points=20, ax=new_axes())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("pqr")
    assert plots.oob_curve(model.oob_curve(X, y), ax=new_axes()).lines[-1].get_ydata()[-1] == model.oob_error_
    for columns, message in [
        (None, "two different"),
        (0, "two different"),
        (["a", "region"], "numbers"),
        (["a", "c"], "no column"),
    ]:
        with pytest.raises(tenfold.InputError, match=message):
            plots.decision_regions(model, X, columns=columns, ax=new_axes())


def test_the_wrong_kind_of_target_or_frame_is_named():
    X, y = mixed_table()
    model = tenfold.DecisionTreeRegressor(ccp_alpha=0.1).fit(X, y)
    drawn = plots.decision_regions(model, X, y, columns=["a", "b"], points=2, ax=new_axes())
    assert len(np.unique(drawn.collections[1].get_facecolors(), axis=0)) > 10
    with pytest.raises(tenfold.InputError, match="y must hold numbers"):
        plots.decision_regions(model, X, ["p"] * len(y), columns=["a", "b"], points=2, ax=new_axes())
    with pytest.raises(tenfold.InputError, match="takes the frame"):
        plots.oob_curve(X, ax=new_axes())
