"""The widget's state and actions. Every edit is a public call, so that its code repeats it."""

from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import numpy as np
import polars as pl
import traitlets

from frametree.edit.fit_options import reserved_columns
from frametree.edit.reading import CachedData, read_sample
from frametree.edit.refusals import RefusedEdit
from frametree.explain.outline import shown_splits
from frametree.model.labelled import open_labelled
from frametree.model.model import Model
from frametree.notebook.splits import split_options
from frametree.notebook.views import Figures, View, distribution, rivals
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import CONSISTENT
from frametree.sources.inputs import Data, open_source

_FIRST_LEAVES = 8
_MOST_GROWN_LEAVES = 16
_OTHER_ROWS = "These are not the rows that the tree was fitted on. Its figures are taken from them."
_QUICK_CELLS = 300_000  # rows times features, past which a node's rivals follow its other figures


class _State(NamedTuple):
    tree: Any  # a Tree, which is of the layer above
    figures: Figures
    opened: Array
    rivals: dict[int, list[View]]  # by node, as they are found
    calls: tuple[str, ...] = ()
    node: int = 0
    column: str | None = None  # that is looked at, if not the node's own


class Explorer(anywidget.AnyWidget):
    """The notebook widget that `Tree.explore` returns.

    Its traits serve the browser alone, which sets `action` and is answered by a new `view`.

    Examples
    --------
    >>> import polars as pl
    >>> import frametree as ft
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> tree = ft.fit(homes, "rent")
    >>> explorer = tree.explore(homes)
    >>> explorer  # as the last line of a cell, this shows the widget
    <Explorer of <Regression tree for rent: 4 rows, 2 leaves, depth 1>>
    """

    _esm = Path(__file__).with_name("explorer.js").read_text("utf-8")
    _css = Path(__file__).with_name("explorer.css").read_text("utf-8")
    action: Any = traitlets.Dict().tag(sync=True)
    view: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, tree: Any, data: Data, held_out: Data) -> None:
        model = tree._model
        self._data = None if data is None else CachedData(data)
        self._held_out = None if held_out is None else CachedData(held_out)
        self._columns: list[str] = []
        self._explored = tree
        self._first_calls: tuple[str, ...] = ()  # that come before any edit
        if self._data:
            # This also spares the first click any wrong data, and the wait for code to load.
            refitted = tree.refit(self._data, keep=True)
            if not _has_same_rows(model, refitted._model):
                keep = ", keep=True" if model.leaves.has_shared_equation else ""
                self._first_calls = (f"refit(data{keep})",)
                tree = refitted
                model = tree._model
            taken = reserved_columns(model)
            with open_source(self._data.data) as source:
                self._columns = [name for name in source.schema() if name not in taken]
        self._unseen: dict[frozenset[str], pl.DataFrame] = {}
        self._earlier: list[_State] = []
        self._state = _State(tree, self._figures(model), shown_splits(model, 0, _FIRST_LEAVES), {})
        self._version = 0
        super().__init__(view=self._view())
        self.observe(self._answer, "action")

    @property
    def tree(self) -> Any:
        """The tree as edited so far.

        Returns
        -------
        Tree
            Before any edit, it is the tree that was explored.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.explore(homes).tree == tree
        True
        """
        return self._state.tree if self._state.calls else self._explored

    @property
    def code(self) -> str:
        """The Python that repeats the edits, which the widget also shows at its foot.

        Returns
        -------
        str
            Statements that make `edited` from your own `tree` and `data`, with a line for each
            edit. `edited` equals the widget's `tree`.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> print(tree.explore(homes).code)  # before any edit
        edited = tree
        """
        calls = self._state.calls and (*self._first_calls, *self._state.calls)
        return "\n".join(["edited = tree", *(f"edited = edited.{call}" for call in calls)])

    def __repr__(self) -> str:
        return f"<Explorer of {self.tree!r}>"

    def _answer(self, change: Any) -> None:
        action, error = change["new"], "That failed. The kernel's log has the reason."
        try:
            # A click made before the last edit was answered names a node of another tree.
            if action["version"] == self._version or action["do"] == "undo":
                self._act(action)
            error = ""
        except RefusedEdit as refusal:
            error = refusal.for_widget
        except FrametreeError as refusal:
            error = str(refusal)
        finally:
            model, node = self._state.figures.model, self._state.node
            is_slow = model.table["rows"][node] * len(model.header.features) > _QUICK_CELLS
            if is_slow and self._data and node not in self._state.rivals:
                self.view = self._view(with_rivals=False)
            self.view = self._view() | {"error": error, "answered": action["id"]}

    def _act(self, action: View) -> None:
        """Carry out one action from the browser."""
        state, what, node = self._state, action["do"], action.get("node", self._state.node)
        state.figures.model.check_node(node)
        shape = state.figures.model.shape
        if what == "select":
            self._state = state._replace(node=node, column=action.get("column"))
        elif what == "fold":
            opened = state.opened.copy()
            opened[node] = action["open"] and not shape.is_leaf[node]
            self._state = state._replace(opened=opened)
            if node < state.node < shape.subtree_end(node) and not opened[node]:
                self._state = self._state._replace(node=node, column=None)
        elif what == "undo" and self._earlier:
            self._state, self._version = self._earlier.pop(), self._version + 1
        elif what == "prune":
            self._edit(node, state.tree.prune(node=node), [f"prune(node={node})"])
        elif what == "grow":
            self._grow(node)
        elif what == "split":
            self._split(node, action)

    def _grow(self, node: int) -> None:
        """Grow each leaf below a node, and so undo no split."""
        tree = self._state.tree
        shape = tree._model.shape
        rows = tree._model.array("rows")
        leaves = [n for n in range(node, shape.subtree_end(node)) if shape.is_leaf[n]]
        if len(leaves) > _MOST_GROWN_LEAVES:
            raise FrametreeError(
                f"Node {node} has {len(leaves):,} leaves, and Grow takes up to "
                f"{_MOST_GROWN_LEAVES} at once. Choose a smaller branch, or Prune this one first."
            )
        calls = []
        for leaf in reversed(leaves):  # so that the others keep their numbers
            if rows[leaf] and (grown := tree.grow(self._data, leaf)).n_leaves > tree.n_leaves:
                tree = grown
                calls.append(f"grow(data, {leaf})")
        if not calls:
            raise FrametreeError(
                f"By this tree's options, nothing at node {node} is worth a split."
            )
        self._edit(node, tree, calls)

    def _split(self, node: int, action: View) -> None:
        tree = self._state.tree
        assert self._data
        options = split_options(read_sample(tree._model, self._data), node, action)
        keep = bool(action.get("keep")) and not tree._model.shape.is_leaf[node]
        if keep:
            options["keep"] = True
        written = "".join(f", {name}={value!r}" for name, value in options.items())
        edited = tree.split(self._data, node, **options)
        self._edit(node, edited, [f"split(data, {node}{written})"], keep)

    def _edit(self, node: int, tree: Any, calls: list[str], keep: bool = False) -> None:
        """Move to an edited tree, and keep the state before it for undo."""
        state, model = self._state, tree._model
        opened, figures = state.opened.copy(), self._figures(model)
        if not keep:
            below = shown_splits(model, node, _FIRST_LEAVES)[node : model.shape.subtree_end(node)]
            after = opened[state.figures.model.shape.subtree_end(node) :]
            opened = np.concatenate([opened[:node], below, after])
        self._earlier.append(state)
        # Up to the edited node, each has the number and the rows that it had.
        is_alike = tree.features == state.tree.features
        kept_rivals = {n: listed for n, listed in state.rivals.items() if n <= node and is_alike}
        self._state = _State(tree, figures, opened, kept_rivals, (*state.calls, *calls), node)
        self._version += 1

    def _figures(self, model: Model) -> Figures:
        if self._held_out is None:
            return Figures(model, None)
        if model.target_type.adjusts_rows:  # its rows are adjusted for every feature
            return Figures(model, self._held_out)
        needed = frozenset(column.source for column in model.inputs())
        if not any(needed <= names for names in self._unseen):
            with open_labelled(model, self._held_out.data, model.inputs()) as (source, names):
                self._unseen = {needed: source.collect(names)}
        return Figures(model, *self._unseen.values())

    def _view(self, with_rivals: bool = True) -> View:
        """Return all that the browser draws."""
        tree, figures, opened, known_rivals, calls, node, column = self._state
        model, detail = figures.model, figures.node(node)
        if self._data:
            detail["others"] = [n for n in self._columns if n not in model.header.features]
            try:
                if with_rivals and node not in known_rivals:
                    known_rivals[node] = rivals(tree.competitors(self._data, node))
                detail["rivals"] = listed = known_rivals.get(node, [])
                names = column, model.table["feature"][node], *(rival["column"] for rival in listed)
                if (name := next((name for name in names if name is not None), None)) is not None:
                    detail["spread"] = distribution(read_sample(model, self._data), node, name)
            except FrametreeError as refusal:
                is_empty = not model.table["rows"][node]
                detail["note"] = (
                    "No row of the data reaches this node." if is_empty else str(refusal)
                )
        notes = [_OTHER_ROWS] if self._first_calls else []
        return figures.heading | {
            "checks": notes + figures.heading["checks"],
            "version": self._version,
            "editable": self._data is not None,
            "rows": figures.rows(opened),
            "detail": detail,
            "code": self.code if calls else "",
        }


def _has_same_rows(fitted: Model, refitted: Model) -> bool:
    """Tell whether a refit shows what the fit did, and so was on the same rows."""
    if not fitted.table["rows"].equals(refitted.table["rows"]):
        return False
    if fitted.target_type.adjusts_rows:  # whose figures vary with its nuisance models' folds
        return True
    before, after = fitted.array("observed"), refitted.array("observed")
    is_known = ~np.isnan(before)  # an early format may lack the figure
    return bool(np.allclose(before[is_known], after[is_known], CONSISTENT, equal_nan=True))
