"""The figures and notes that stand beside a tree, in its outline and in its pictures."""

from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.explain.tally import Tally, tally_of
from frametree.model.metrics import area_under_curve
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import SUM_TIE
from frametree.runtime.wording import name_text, number_text, percent_text, printable
from frametree.sources.inputs import Data


def amount_text(amount: float) -> str:
    if np.isnan(amount):
        return "-"
    return f"{amount:,.0f}" if abs(amount) >= 1000 else number_text(amount, 4)


def lift_text(lift: float) -> str:
    return "-" if np.isnan(lift) else f"{lift:.2f}"


def rated_class(model: Model, label: object) -> str | None:
    """The class whose rate every node shows, if there is one, as it reads after that rate."""
    shown = model.leaves.shown_classes(label)
    if shown is None or (label is None and model.header.focus is None):
        return None
    rated, target = model.classes[int(shown[0])], model.header.target.name
    if not isinstance(rated, bool) and any(map(str.isalpha, str(rated))):
        return str(rated)
    return target if rated == 1 and model.classes.to_list() == [0, 1] else f"{target} = {rated}"


def deciding_text(model: Model, node: int, label: object) -> str:
    """The figure behind a label that is not the commonest class of the node's rows."""
    totals, shares = model.leaves.class_totals()[node], model.leaves.shades()[node]
    chosen, shown = int(model.leaves.decide(shares[None])[0]), model.leaves.shown_classes(label)
    if shown is None or totals[chosen] >= totals.max() * (1 - SUM_TIE):
        return ""
    cost = ", by costs" * bool(model.header.costs)
    return f"predicted {percent_text(shares[shown[node]])} {rated_class(model, label)}{cost}"


def leaf_columns(
    model: Model, training: Tally, data: Data, label: object
) -> dict[str, Callable[[int], str]]:
    """A picture's table: by heading, a function that gives a node's cell."""

    def cells(values: Array, text: Callable[[float], str]) -> Callable[[int], str]:
        return lambda node: text(values[node])

    def row_counts(tally: Tally) -> Callable[[int], str]:
        return cells(tally.rows, "{:,.0f}".format)

    rated, has_classes = rated_class(model, label), bool(model.header.classes)
    observed_text = percent_text if has_classes else amount_text
    columns = {}
    if has_classes:
        short = f"{rated[:9]}…{rated[-6:]}" if rated and len(rated) > 16 else rated
        heading = "right" if short is None else f"% {printable(short)}"
        columns[heading] = cells(training.observed, percent_text)
    elif data is not None:
        columns["observed"] = cells(training.observed, amount_text)
    if data is not None:
        held_out = tally_of(model, data, label)
        columns["held out"] = cells(held_out.observed, observed_text)
    if rated is not None:
        columns["lift"] = cells(training.lift, lift_text)
        columns["share"] = cells(training.share, percent_text)
    if model.header.criterion == "poisson":
        columns["events"] = cells(training.events, amount_text)
        columns["exposure"] = cells(training.weight, amount_text)
    columns["rows"] = row_counts(training)
    if data is not None:
        columns["held-out rows"] = row_counts(held_out)
    return columns


def _root_loss(model: Model, path: pl.DataFrame) -> float:
    """With first_split no fold tries the root alone, so its loss is that of training, if known."""
    if path["leaves"][-1] == 1:
        return float(path["cv_error"][-1])
    return (
        0
        if model.header.classes and model.header.tuning.is_by_labels
        else model.leaves.root_loss(model)
    )


def folds_text(model: Model) -> str:
    header, ways = model.header, []
    for kind, column in header.tuning.units:
        if kind == "periods":
            ways.append(f"{header.tuning.folds} periods of {name_text(column)}")
        else:
            ways.append(
                "folds that keep copies together"
                if kind == "copies"
                else f"folds by {name_text(column)}"
            )
    if isinstance(column := header.options["folds"], str):
        return f"folds by {name_text(column)}"
    return "the worst of " * (len(ways) > 1) + " and ".join(ways) or "random folds"


def score_text(model: Model) -> list[str]:
    """The cross-validated score where the fit measured this tree's, and else one on training."""
    header, path, is_leaf = model.header, model.header.tuning.path, model.shape.is_leaf
    if path is not None and model.n_leaves in path["leaves"] and (root := _root_loss(model, path)):
        loss = path.filter(leaves=model.n_leaves)["cv_error"][0]
        if header.classes and not (header.costs or header.tuning.is_by_labels):
            weight = model.table["weight"][0] * (2 if len(header.classes) == 2 else 1)
            score = f"Brier score {loss / weight:.3g}, from {root / weight:.3g},"
        elif header.criterion == "squared_error" and not model.leaves.has_equations:
            score = f"R² {1 - loss / root:.3f}"
        else:
            score = f"loss {loss / root:.0%} of the root's,"
        return [f"cross-validated {score} on {folds_text(model)}"]
    named = "weighted training" if header.options["weight"] else "training"
    if len(header.classes) != 2:
        return model.leaves.training_text(model.shape, model.array("error"), named)
    others, events = model.leaves.class_totals()[is_leaf].T
    return [
        f"{named} AUC {area_under_curve(model.leaves.shades()[is_leaf, 1], events, others):.3f}"
    ]


def prediction_note(model: Model) -> list[str]:
    """Why the rates or equations that are shown are not the predictions, where they are not."""
    if model.leaves.held_text(0):
        return ["Inputs and results are held within each leaf's ranges, which rules() lists."]
    header, causes = model.header, []
    if len(set(header.class_weights)) > 1:
        causes.append("class-weighted")
    if header.tuning.shrinkage and model.n_leaves > 1 and not model.leaves.has_equations:
        causes.append("shrunk toward the nodes above")
    return [f"Predictions are {' and '.join(causes)}."] if causes else []
