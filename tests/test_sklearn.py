import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
