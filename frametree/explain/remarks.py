"""The figures and notes that stand beside a tree, in its outline and in its pictures."""

from frametree.explain.observing import observed_in
from frametree.model.model import Model
from frametree.runtime.wording import name_text
from frametree.sources.inputs import Data
from frametree.targets.base import Cells, Observed, cell


def title(model: Model) -> str:
    return f"{model.kind.title} {model.leaves.title}"


def leaf_columns(model: Model, training: Observed, data: Data, label: object) -> Cells:
    """A picture's table."""
    held_out = None if data is None else observed_in(model, data, label)
    columns = model.kind.cells(training, held_out, label)
    columns["rows"] = cell(training.rows, "{:,.0f}".format)
    if held_out is not None:
        columns["held-out rows"] = cell(held_out.rows, "{:,.0f}".format)
    return columns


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
    table, path = model.table, model.header.tuning.path
    if path is not None and model.n_leaves in path["leaves"]:
        # With first_split no fold tries the root alone, so its loss is that of training, if known.
        root = path["cv_error"][-1] if path["leaves"][-1] == 1 else model.leaves.root_loss(table)
        if root:
            loss = path.filter(leaves=model.n_leaves)["cv_error"][0]
            score = model.leaves.validated_text(table, loss, root)
            return [f"cross-validated {score} on {folds_text(model)}"]
    named = "weighted training" if model.header.options["weight"] else "training"
    return model.leaves.training_text(table, model.shape, named)


def prediction_note(model: Model) -> list[str]:
    return model.leaves.notes(bool(model.header.tuning.shrinkage) and model.n_leaves > 1)
