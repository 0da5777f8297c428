"""Score the default fit and its peers on five outer folds of public tables, each task apart.

python benchmarks/accuracy.py [two_classes] [many_classes] [regression] [model_trees] [seeds]
"""

import argparse
import io
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from common import show
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import frametree as ft

LEAF_SIZES = [1, 3, 7, 20, 50, 100, 200]
RPART = """
library(rpart); set.seed(0)
table <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
train <- table[!table$is_test, names(table) != "is_test"]
tree <- rpart(y ~ ., train, cp = 0, xval = 5)
tree <- prune(tree, tree$cptable[which.min(tree$cptable[, "xerror"]), "CP"])
found <- cbind(sum(tree$frame$var == "<leaf>"), predict(tree, table[table$is_test, ]))
write.csv(found, row.names = FALSE)
"""

# Each contender takes the training and test rows, and gives its predictions and its leaves. For
# classes the predictions are probabilities, in the order of the sorted labels.


def has_classes(table):
    return table["y"].dtype == "category"


def frametree(train, test, **options):
    tree = ft.fit(train, "y", **options)
    return (tree.predict_proba if tree.classes else tree.predict)(test).to_numpy(), tree.n_leaves


def one_hot(table):
    return pd.get_dummies(table.drop(columns="y")).astype(float)


def codes(table):
    return table["y"].cat.codes if has_classes(table) else table["y"]


def scikit_learn(train, test):
    kind, loss = DecisionTreeRegressor, "neg_mean_squared_error"
    if has_classes(train):
        kind, loss = DecisionTreeClassifier, "neg_log_loss"
    grid = {"min_samples_leaf": LEAF_SIZES, "max_depth": [3, 5, 8, None]}
    search = GridSearchCV(kind(random_state=0), grid, scoring=loss, cv=splitter(train), n_jobs=2)
    tree = search.fit(one_hot(train), codes(train)).best_estimator_
    return (tree.predict_proba if has_classes(train) else tree.predict)(
        one_hot(test)
    ), tree.get_n_leaves()


def imodels(train, test):
    """HSTree with its cross-validated shrinkage, at its default of 20 leaves."""
    from imodels import HSTreeClassifierCV, HSTreeRegressorCV

    train = train.sample(frac=1, random_state=0)  # its folds are runs of rows
    fill = one_hot(train).median()
    x, new = (one_hot(rows).fillna(fill).to_numpy() for rows in (train, test))
    np.random.seed(0)
    model = (HSTreeClassifierCV if has_classes(train) else HSTreeRegressorCV)()
    model.fit(x, codes(train).to_numpy())
    return (model.predict_proba if has_classes(train) else model.predict)(
        new
    ), model.estimator_.get_n_leaves()


def rpart(train, test):
    table = pd.concat([train.assign(is_test="FALSE"), test.assign(is_test="TRUE")])
    if has_classes(train):
        table["y"] = [f"c{code:03}" for code in codes(table)]
        for name in table.drop(columns="y").select_dtypes("category"):
            # With more than two classes rpart tries every subset of levels.
            if table["y"].nunique() > 2 and table[name].nunique() > 20:
                table[name] = table[name].cat.codes
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        done = subprocess.run(
            ["Rscript", "-e", RPART.replace("\n", ";").strip(";"), path],
            capture_output=True,
            check=True,
        )
    found = pd.read_csv(io.BytesIO(done.stdout)).to_numpy()
    return found[:, 1:].squeeze(), found[0, 0]


def cubist(train, test):
    from cubist import Cubist

    def coded(column):
        """Cubist refuses a level that it has not seen, so that counts as the commonest."""
        known = train[column.name].cat.codes
        codes = column.cat.codes
        return "c" + codes.where(codes.isin(known), known.mode()[0]).astype(str)

    def plain(table):
        x = table.loc[:, train.nunique() > 1].drop(columns="y")  # it refuses a constant too
        x = x.apply(lambda c: coded(c) if c.dtype == "category" else c.astype(float))
        return x.rename(columns=lambda name: name.replace(".", "_"))

    model = Cubist(n_committees=1, random_state=0).fit(plain(train), train["y"])
    return model.predict(plain(test)), max(model.coeffs_.shape[0], 1)


def splitter(table):
    return (StratifiedKFold if has_classes(table) else KFold)(5, shuffle=True, random_state=0)


MEASURES = {
    "AUC": lambda y, shares: metrics.roc_auc_score(y, shares[:, 1]),
    "log loss": metrics.log_loss,
    "accuracy": lambda y, shares: metrics.accuracy_score(y, shares.argmax(axis=1)),
    "R²": metrics.r2_score,
}


def outer_folds(table, contender, measures):
    """The mean of each measure, and then of the leaves."""
    found = []
    for train, test in splitter(table).split(table, table["y"]):
        predicted, leaves = contender(table.iloc[train], table.iloc[test])
        found.append(
            [*(MEASURES[name](codes(table.iloc[test]), predicted) for name in measures), leaves]
        )
    return np.mean(found, axis=0)


def report(title, names, contenders, measures):
    """Wins and losses are ours against each peer, by the first measure."""
    found = {
        peer: np.array([outer_folds(tables.load(name), contender, measures) for name in names])
        for peer, contender in contenders.items()
    }

    def cell(scores, leaves):
        return f"{', '.join(f'{score:.3f}' for score in scores)} ({leaves:,.0f})"

    rows = [
        {"table": name}
        | {peer: cell(own[place, :-1], own[place, -1]) for peer, own in found.items()}
        for place, name in enumerate(names)
    ]
    means = {
        peer: cell(own[:, :-1].mean(axis=0), np.exp(np.log(own[:, -1]).mean()))
        for peer, own in found.items()
    }
    leads = {peer: (found["frametree"][:, 0] - own[:, 0]).round(3) for peer, own in found.items()}
    wins = {peer: f"{(lead > 0).sum()} to {(lead < 0).sum()}" for peer, lead in leads.items()}
    rows += [{"table": "mean"} | means, {"table": "our wins to losses"} | wins | {"frametree": ""}]
    show(f"{title}: {', '.join(measures)} (leaves)", rows)


def seeds():
    table = tables.load("wa_churn")
    leaves = [ft.fit(table, "y", seed=seed).n_leaves for seed in range(10)]
    show("Ten seeds on wa_churn", [{"leaves": ", ".join(map(str, leaves))}])


def main(sections, alone):
    peers = {"scikit-learn": scikit_learn, "imodels": imodels}
    peers |= {"rpart": rpart} if shutil.which("Rscript") else {}
    constant = {"frametree": frametree} | ({} if alone else peers)
    linear = {"frametree": lambda *rows: frametree(*rows, leaf="linear")} | (
        {} if alone else {"Cubist": cubist}
    )
    tasks = {
        "two_classes": (
            "Two classes",
            tables.TWO_CLASSES,
            constant,
            ["AUC", "log loss", "accuracy"],
        ),
        "many_classes": ("Many classes", tables.MANY_CLASSES, constant, ["accuracy", "log loss"]),
        "regression": ("Regression", tables.REGRESSION, constant, ["R²"]),
        "model_trees": ("Model trees", tables.REGRESSION, linear, ["R²"]),
    }
    for section in sections or [*tasks, "seeds"]:
        seeds() if section == "seeds" else report(*tasks[section])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    main(**vars(parser.parse_args()))
