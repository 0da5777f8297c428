import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from tables import friedman, penguins

import frametree as ft
from frametree.sklearn import CARTClassifier, CARTRegressor


def failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("kind", [CARTRegressor, CARTClassifier])
def test_check_estimator(kind):
    assert failed_checks(kind(prune=None)) == {}
    # Repeating a row spreads it over the folds, and weighting it does not.
    assert set(failed_checks(kind())) <= {"check_sample_weight_equivalence_on_dense_data"}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_raw_frames(library):
    frame = penguins().to_pandas() if library == "pandas" else penguins()
    x, y = frame[list(frame.columns[1:])], frame["species"]
    model = CARTClassifier().fit(x, y)
    assert model.tree_ == ft.fit(frame, "species")
    assert list(model.predict(x)) == list(model.tree_.predict(frame))
    assert list(model.feature_names_in_) == list(x.columns)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert cross_val_score(CARTClassifier(), x, y).mean() > 0.9


def test_pipeline_and_grid_search():
    frame = friedman(400)
    grid = {
        "cartregressor__max_depth": np.array([1, 4]),
        "cartregressor__leaf": ["constant", "linear"],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), CARTRegressor(prune=None)), grid, cv=3)
    search.fit(frame.drop("y").to_numpy(), frame["y"].to_numpy())
    assert search.best_params_["cartregressor__leaf"] == "linear"


def test_a_class_that_is_absent_from_a_fold_or_a_bag():
    x, y = np.arange(41.0)[:, None], np.array([0] * 20 + [1] * 20 + [2])
    for options in ({"class_weight": {0: 1, 1: 2, 2: 9}}, {"costs": {(2, 0): 9, (1, 0): 2}}):
        folds = KFold(4, shuffle=True, random_state=0)
        assert (
            cross_val_score(CARTClassifier(**options), x, y, cv=folds, error_score="raise").min()
            > 0.7
        )
        bag = BaggingClassifier(CARTClassifier(**options), random_state=0).fit(x, y)
        assert min(len(member.tree_.classes) for member in bag.estimators_) == 2
    for kind in (CARTClassifier, DecisionTreeClassifier):
        with pytest.raises(ValueError, match="not in class_weight"):
            kind(class_weight={"typo": 2}).fit(x, y)


@pytest.mark.parametrize("kind", [CARTRegressor, CARTClassifier])
def test_one_sample_weight_for_all_rows(kind):
    model = kind().fit(np.arange(10.0)[:, None], [0] * 5 + [1] * 5, sample_weight=2.5)
    assert model.tree_.nodes["weight"][0] == 25


def test_every_label_is_a_class_whatever_its_spelling():
    labels = np.array(["yes", "Yes", "NA", "1"])
    estimator = CARTClassifier(prune=None).fit(np.arange(4)[:, None], labels)
    assert estimator.predict(np.arange(4)[:, None]).tolist() == labels.tolist()


def test_a_pickle_that_lacks_a_newer_option_takes_its_default():
    state = CARTRegressor(max_depth=2).__getstate__()
    del state["calendar"]
    restored = CARTRegressor.__new__(CARTRegressor)
    restored.__setstate__(state)
    assert restored.get_params() == CARTRegressor(max_depth=2).get_params()


@pytest.mark.parametrize("kind", [CARTRegressor, CARTClassifier])
def test_check_estimator_with_a_scorecard(kind):
    assert failed_checks(kind(leaf="scorecard", prune=None)) == {}
