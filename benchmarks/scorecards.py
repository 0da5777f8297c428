"""Scorecards beside boosting, linear models and our other leaves, on five outer folds.

python benchmarks/scorecards.py [accuracy] [ebm] [large] [speed] [intervals]
"""

import functools
import sys
import warnings

import lightgbm
import numpy as np
import tables
from accuracy import MEASURES, codes, cubist, frametree, has_classes, one_hot, outer_folds, splitter
from common import race, show
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import frametree as ft

LARGE = ("diamonds", "flights")


def predicted(model, train, x):
    return model.predict_proba(x) if has_classes(train) else model.predict(x)


def plain(table):
    """LightGBM refuses some letters in a name."""
    x = table.drop(columns="y")
    return x.set_axis([f"x{place}" for place in range(x.shape[1])], axis=1)


def booster(train, **options):
    kind = lightgbm.LGBMClassifier if has_classes(train) else lightgbm.LGBMRegressor
    return kind(verbose=-1, **options)


def boosting(train, test):
    """The rounds are chosen on a fifth of the rows, and then it is fitted on them all."""
    x, held, y, held_y = train_test_split(plain(train), codes(train), test_size=0.2, random_state=0)
    options = {"learning_rate": 0.05, "min_child_samples": min(20, len(train) // 20)}
    stop = lightgbm.early_stopping(50, verbose=False)
    trial = booster(train, n_estimators=1000, **options)
    rounds = trial.fit(x, y, eval_set=[(held, held_y)], callbacks=[stop]).best_iteration_
    model = booster(train, n_estimators=rounds, **options).fit(plain(train), codes(train))
    return predicted(model, train, plain(test)), 31 * rounds


def linear_model(train, test):
    last = RidgeCV(np.logspace(-2, 4, 13))
    if has_classes(train):
        last = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss")
    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), last)
    return predicted(model.fit(one_hot(train), codes(train)), train, one_hot(test)), 1


def explainable(train, test):
    """With two outer bags in place of 14, or one table would take minutes."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if has_classes(train) else ExplainableBoostingRegressor
    model = kind(outer_bags=2, n_jobs=2).fit(plain(train), codes(train))
    return predicted(model, train, plain(test)), 1


def scorecard(terms, train, test):
    tree = ft.fit(train, "y", leaf="scorecard")
    terms.append(tree.terms().drop_nulls("column")["node"].unique_counts().max() or 0)
    return (tree.predict_proba if tree.classes else tree.predict)(test).to_numpy(), tree.n_leaves


def compare(title, names, measure, peers):
    """The gap is from our default to boosting. Its mean share is that of the summed gaps."""
    rows, scores = [], []
    for name in names:
        table, terms = tables.load(name), []
        ours, leaves = outer_folds(table, functools.partial(scorecard, terms), [measure])
        found = {peer: outer_folds(table, run, [measure])[0] for peer, run in peers.items()}
        scores.append({"scorecard": ours} | found)
        rows.append({"table": name, "leaves": f"{leaves:.0f}", "terms": max(terms)})
    scores.append({peer: np.mean([own[peer] for own in scores]) for peer in scores[0]})
    rows.append({"table": "mean", "leaves": "", "terms": ""})
    for row, own in zip(rows, scores, strict=True):
        gap = own["LightGBM"] - own["default"]
        row |= {peer: f"{score:.3f}" for peer, score in own.items()}
        row["gap closed"] = (
            f"{(own['scorecard'] - own['default']) / gap:.0%}" if gap > 0.002 else "-"
        )
    show(f"{title}: {measure}", rows)


def accuracy():
    peers = {"default": frametree, "LightGBM": boosting, "linear model": linear_model}
    compare("Two classes", tables.TWO_CLASSES, "AUC", peers)
    peers |= {'leaf="linear"': functools.partial(frametree, leaf="linear"), "Cubist": cubist}
    compare("Regression", [name for name in tables.REGRESSION if name not in LARGE], "R²", peers)


def ebm():
    """One outer fold of each table of up to 5,000 rows and 40 columns, since the peer is slow."""
    for measure, names in (("AUC", tables.TWO_CLASSES), ("R²", tables.REGRESSION)):
        rows = []
        for name in names:
            if len(table := tables.load(name)) > 5000 or table.shape[1] > 40:
                continue
            train, test = (
                table.iloc[part] for part in next(splitter(table).split(table, table["y"]))
            )
            found = {"scorecard": scorecard([], train, test), "EBM": explainable(train, test)}
            scores = {peer: MEASURES[measure](codes(test), own[0]) for peer, own in found.items()}
            rows.append({"table": name} | {peer: f"{score:.3f}" for peer, score in scores.items()})
        show(f"Beside the Explainable Boosting Machine: {measure}", rows)


def large():
    """One outer fold each."""
    rows = []
    for name in LARGE:
        table = tables.load(name)
        train, test = (table.iloc[part] for part in next(splitter(table).split(table)))
        row = {"table": name}
        for leaf in ("scorecard", "linear", "constant"):
            tree = ft.fit(train, "y", leaf=leaf)
            row[leaf] = f"{tree.score(test):.4f} ({tree.n_leaves:,})"
        error = np.mean(np.square(boosting(train, test)[0] - test["y"]))
        rows.append(row | {"LightGBM": f"{1 - error / test['y'].var(ddof=0):.4f}"})
    show("Large tables: R² (leaves)", rows)


def speed():
    rows = []
    for name in ("concrete", "ames", "wa_churn", "lending_club", "deliveries", *LARGE):
        table = tables.load(name)
        x, y = plain(table), codes(table)
        seconds, _ = race(
            {
                "ours": functools.partial(ft.fit, table, "y", leaf="scorecard"),
                "peer": functools.partial(booster(table).fit, x, y),
            },
            3,
        )
        times = f"{seconds['ours'] / seconds['peer']:.1f}"
        size = f"{len(x):,} x {x.shape[1]}"
        rows.append(
            {
                "table": name,
                "size": size,
                "seconds": f"{seconds['ours']:.2f}",
                "times as long": times,
            }
        )
    show("A scorecard's fit, beside LightGBM's default 100 rounds", rows)


def intervals():
    rows = []
    for name in tables.REGRESSION:
        table, row = tables.load(name), {"table": name}
        for leaf in ("constant", "linear", "scorecard"):
            inside = []
            for train, test in splitter(table).split(table):
                found = ft.fit(table.iloc[train], "y", leaf=leaf).interval(table.iloc[test])
                inside.extend(table["y"].iloc[test].between(found["low"], found["high"]))
            row[leaf] = f"{np.mean(inside):.1%}"
        rows.append(row)
    show("Held-out rows within their 90% interval", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (accuracy, ebm, large, speed, intervals):
        if section.__name__ in sys.argv or not sys.argv[1:]:
            section()
