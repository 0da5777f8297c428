"""One scorecard's tree, as it grows from its shared equation, and the `Grown` that it becomes."""

from dataclasses import replace

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.features.keys import MISSING
from frametree.learn.scorecard import steps
from frametree.learn.scorecard.bins import LevelBins
from frametree.learn.scorecard.changes import MOST_CHANGES, changes_for
from frametree.learn.scorecard.columns import Columns
from frametree.learn.scorecard.links import IDENTITY, WIDEST_SCORE
from frametree.learn.scorecard.node_fit import newton_for
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.shared import Equation
from frametree.learn.scorecard.splits import splitter_for
from frametree.learn.scorecard.term_table import TermTable
from frametree.learn.scorecard.tree_state import CARD_NODE, Nodes, TreeRows, empty_sample
from frametree.learn.scorecard.working import RIDGE
from frametree.model.grown import NODE, Grown, preorder
from frametree.model.summaries import NodeCurves
from frametree.model.walk import ORDERED, TEST
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.limits import Job

_AMPLE_ROWS = 15_000  # a sample of the table that shows each gain worth a split
_EXPLAINED = 5  # times what the shared equation explains, since splits may add to that
_THREADED_ROWS = 30_000
_FIGURES = ("weight", "value", "error")


class NodeFitter:
    """Fits the nodes' equations to some rows, below a shared equation."""

    def __init__(
        self,
        rows: CardRows,
        encoding: Encoding,
        equation: Equation,
        max_terms: int,
        shrinkage: float,
    ) -> None:
        self._rows = rows
        self._encoding = encoding
        self.equation = equation
        terms = equation.table.terms.copy()
        terms["ridge"] *= max(shrinkage / RIDGE, 1)
        self._table = TermTable(terms, equation.table.values)
        self._max_terms = max_terms

    def tree_rows(self, order: Array) -> TreeRows:
        noise = self.equation.noise
        # Pruning gives up a share of the error, or of what is explained if that is less.
        at_stake = min(noise * len(order), _EXPLAINED * self.equation.explained)
        return TreeRows(
            rows=self._rows,
            order=order.astype(np.uint32),
            score=np.empty(len(self._rows.weight)),
            sample=empty_sample(0),
            noise=noise,
            slight_noise=at_stake / _AMPLE_ROWS,
            has_local_noise=self._rows.link == IDENTITY and self._encoding.roles.max_count == 1,
        )

    def for_a_thread(self, tree: TreeRows, most_changes: int = MOST_CHANGES) -> steps.Fitter:
        """Return a fitter with scratch space of its own."""
        may_change = self.equation.may_change
        return steps.Fitter(
            tree=tree._replace(sample=empty_sample(len(tree.order))),
            changes=changes_for(self._table, may_change, self._max_terms, self._rows.first_slot),
            newton=newton_for(1 + most_changes),
            columns=np.unique(self._table.terms["column"]),
        )

    def root(self, n_rows: int, n_bins: int = 0) -> Nodes:
        records = np.zeros(1, CARD_NODE)
        records["stop"] = n_rows
        coefficients = self.equation.coefficients
        curve = self.equation.table.curve(coefficients, self._rows.n_slots)
        return Nodes(records, coefficients[None].copy(), curve[None], np.zeros((1, n_bins), bool))

    def fit_given(
        self, grown: Grown, leaf: Array, changes: Array | None = None, training: Array | None = None
    ) -> Grown:
        """Fit the equations of a tree whose rows' leaves are known.

        `changes` says by node and term which are to change, where those are not to be chosen.
        `leaf` is by row of `training`, which by default has all the rows.
        """
        n_terms = len(self.equation.coefficients)
        nodes = self.root(len(leaf)).with_room_for(len(grown.nodes))
        nodes.records["start"] = grown.nodes["start"]
        nodes.records["stop"] = grown.nodes["stop"]
        nodes.records["parent"] = grown.shape.parent
        order = np.argsort(leaf, stable=True)
        order = order if training is None else training[order]
        fitter = self.for_a_thread(self.tree_rows(order), max(n_terms, MOST_CHANGES))
        given = np.zeros((0, n_terms), bool) if changes is None else changes
        steps.fit_nodes(fitter, nodes, given, np.zeros(n_terms + 1, np.int64))
        fitted = grown.nodes.copy()
        for name in _FIGURES:
            fitted[name] = nodes.records[name]
        return replace(grown, nodes=fitted, summary=self.summary(nodes, np.arange(len(fitted))))

    def summary(self, nodes: Nodes, order: Array) -> NodeCurves:
        rows = self._rows
        loss = self._encoding.target_type.loss
        if loss.has_identity_link:
            low, high = rows.response.min(), rows.response.max()
        else:
            low, high = loss.link(rows.mean) + np.array([-WIDEST_SCORE, WIDEST_SCORE])
        return NodeCurves(
            coefficients=nodes.coefficients[order],
            curves=nodes.curves[order],
            output_low=np.full(len(order), low),
            output_high=np.full(len(order), high),
            constant_loss=np.zeros(len(order)),
        )


class CardTree:
    """A tree that can be grown a few leaves at a time, and scored on other rows in between."""

    def __init__(
        self,
        columns: Columns,
        node_fitter: NodeFitter,
        training: Array,
        job: Job,
        least_gain: float,
        workers: Workers,
    ) -> None:
        self._bins = columns.bins
        self._node_fitter = node_fitter
        self._workers = workers if len(training) >= _THREADED_ROWS else workers.alone()
        equation = node_fitter.equation
        terms = equation.table.terms
        is_line = terms["is_hinge"] & (terms["side"] == 0) & equation.may_change
        lines = equation.table.curve(is_line.astype(np.float64), columns.rows.n_slots)
        tree = node_fitter.tree_rows(training)
        self._scratch = [
            (node_fitter.for_a_thread(tree), splitter_for(columns, job, least_gain, lines))
            for _ in range(self._workers.threads)
        ]
        most_levels = max((b.size for b in columns.bins if isinstance(b, LevelBins)), default=1)
        self._nodes = node_fitter.root(len(training), most_levels)
        self._n_nodes = 0

    @property
    def n_leaves(self) -> int:
        return (self._n_nodes + 1) // 2

    @property
    def error(self) -> float:
        """The deviance of its training rows."""
        records = self._nodes.records[: self._n_nodes]
        return float(records["error"][records["left"] == 0].sum())

    @property
    def noise(self) -> float:
        return self._node_fitter.equation.noise

    def grow_to(self, n_leaves: int) -> None:
        """Split until the tree has so many leaves, or no split gains enough."""
        self._nodes = self._nodes.with_room_for(2 * n_leaves - 1)
        first = self._n_nodes
        stop = steps.split_best_leaves(self._nodes, first) if first else 1
        if len(self._scratch) == 1:
            stop = steps.grow_nodes(*self._scratch[0], self._nodes, first, stop, True)
        else:
            while first < stop:
                self._share_out(first, stop)
                first = stop
                stop = steps.split_best_leaves(self._nodes, first)
        self._n_nodes = stop

    def _share_out(self, first: int, stop: int) -> None:
        """Grow a round's new nodes in runs of about as many rows, one for each thread."""
        records = self._nodes.records[first:stop]
        rows = records["stop"] - records["start"]
        threads = (rows.cumsum() - rows / 2) * len(self._scratch) // rows.sum()
        bounds = (first + np.searchsorted(threads, range(len(self._scratch) + 1))).tolist()

        def grow_run(thread: int) -> None:
            run = bounds[thread : thread + 2]
            steps.grow_nodes(*self._scratch[thread], self._nodes, run[0], run[1], False)

        self._workers.map(grow_run, np.unique(threads).astype(int).tolist())

    def deviance_on(self, rows: Array) -> float:
        return steps.deviance_on(*self._scratch[0], self._nodes, rows)

    def grown(self) -> Grown:
        records = self._nodes.records[: self._n_nodes]
        inner = np.flatnonzero(records["left"])
        nodes = np.zeros(len(records), NODE)
        for name in ("start", "stop", "depth", *_FIGURES):
            nodes[name] = records[name]
        for name in ("gain", "missing_rows", "missing_left"):
            nodes[name][inner] = records[name][inner]
        nodes["n_tests"][inner] = 1
        nodes["first_test"][inner] = np.arange(len(inner))
        order, shape = preorder(nodes)
        summary = self._node_fitter.summary(self._nodes, order)
        return Grown(shape, nodes[order], *self._tests_of(inner), summary)

    def _tests_of(self, inner: Array) -> tuple[Array, Array]:
        """Return the tests of these nodes on keys, and the levels that they list."""
        records = self._nodes.records[inner]
        tests = np.zeros(len(inner), TEST)
        tests["column"] = records["feature"]
        tests["agreement"] = 1
        tests["n_levels"] = ORDERED
        tests["passes_left"] = True
        listed = [np.empty(0, np.int64)]
        n_listed = 0
        for feature in np.unique(records["feature"]).tolist():
            at = np.flatnonzero(records["feature"] == feature)
            bins = self._bins[feature]
            if not isinstance(bins, LevelBins):
                first_right = records["first_right"][at]
                tests["cut"][at] = bins.greatest[records["last_left"][at]]
                tests["above"][at] = np.where(first_right, bins.least[first_right], MISSING)
                continue
            others_left = records["others_left"][at]
            goes_left = self._nodes.goes_left[inner[at]][:, bins.bin_of_level[:-1]]
            is_listed = goes_left != others_left[:, None]
            counts = np.count_nonzero(is_listed, axis=1)
            tests["passes_left"][at] = ~others_left
            tests["n_levels"][at] = counts
            tests["first_level"][at] = n_listed + counts.cumsum() - counts
            listed.append(np.nonzero(is_listed)[1])
            n_listed += counts.sum()
        return tests, np.concatenate(listed)
