"""Scorecards beside boosting, linear models and our other leaves, on five outer folds.

python benchmarks/scorecards.py [accuracy] [nonlinear] [ebm] [large] [speed] [memory] [intervals]
"""

import functools
import sys
import time
import warnings

import lightgbm
import numpy as np
import tables
from accuracy import MEASURES, codes, cubist, frametree, has_classes, one_hot, outer_folds, splitter
from common import friedman, in_new_process, race, show, watch_memory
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
    """Choose the rounds and leaves on a fifth of the rows, and then fit on them all."""
    x, held, y, held_y = train_test_split(plain(train), codes(train), test_size=0.2, random_state=0)
    options = {"learning_rate": 0.05, "min_child_samples": min(20, len(train) // 20)}
    trials = []
    for leaves in (8, 63):
        trial = booster(train, n_estimators=3000, num_leaves=leaves, **options)
        stop = lightgbm.early_stopping(50, verbose=False)
        trial.fit(x, y, eval_set=[(held, held_y)], callbacks=[stop])
        (loss,) = trial.best_score_["valid_0"].values()
        trials.append((loss, leaves, trial.best_iteration_))
    _, leaves, rounds = min(trials)
    model = booster(train, n_estimators=rounds, num_leaves=leaves, **options)
    return predicted(model.fit(plain(train), codes(train)), train, plain(test)), leaves * rounds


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


def nonlinear():
    peers = {"default": frametree, "LightGBM": boosting, "linear model": linear_model}
    compare("Nonlinear, two classes", tables.NONLINEAR_CLASSES, "AUC", peers)
    compare("Nonlinear, regression", tables.NONLINEAR_NUMBERS, "R²", peers)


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
            row = {"table": name}
            scorecard([], train, test)  # which compiles whatever it needs
            for peer, run in {
                "scorecard": functools.partial(scorecard, []),
                "EBM": explainable,
            }.items():
                start = time.perf_counter()
                predictions, _ = run(train, test)
                seconds = time.perf_counter() - start
                row[peer] = f"{MEASURES[measure](codes(test), predictions):.3f}"
                row[f"{peer}, seconds"] = f"{seconds:.2f}"
            rows.append(row)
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
    names = "concrete", "ames", "wa_churn", "lending_club", "deliveries", "hotel_rates", *LARGE
    timed = {name: tables.load(name) for name in names}
    made_up = friedman(1_000_000, 10).to_pandas()
    is_high = (made_up["y"] > 14).astype(str).astype("category")
    timed["made up, two classes"] = made_up.assign(y=is_high)[:100_000]
    timed["made up"] = made_up
    rows = []
    for name, table in timed.items():
        x, y = plain(table), codes(table)
        ours = functools.partial(ft.fit, table, "y", leaf="scorecard")
        seconds, _ = race({"ours": ours, "peer": functools.partial(booster(table).fit, x, y)}, 5)
        rows.append(
            {
                "table": name,
                "size": f"{len(x):,} x {x.shape[1]}",
                "seconds": f"{seconds['ours']:.2f}",
                "our speed": f"{seconds['peer'] / seconds['ours']:.1f}x",
            }
        )
    show("A scorecard's fit, beside LightGBM's default 100 rounds", rows)


def extra_memory(columns):
    table = friedman(1_000_000, columns)
    ft.fit(table[:50_000], "y", leaf="scorecard")  # which loads the compiled code
    with watch_memory() as found:
        ft.fit(table, "y", leaf="scorecard")
    return (found["peak"] - found["start"]) / table.estimated_size()


def memory():
    rows = [
        {"columns": columns, "times the table": f"{in_new_process(extra_memory, columns):.1f}"}
        for columns in (10, 25)
    ]
    show("Extra memory at a million rows", rows)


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
    for section in (accuracy, nonlinear, ebm, large, speed, memory, intervals):
        if section.__name__ in sys.argv or not sys.argv[1:]:
            section()
