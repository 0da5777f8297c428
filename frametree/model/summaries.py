"""What each leaf type needs to know of a grown tree's nodes, beyond their `value`.

Each is a record whose arrays have the nodes as their first axis.
"""

from typing import NamedTuple

from frametree.runtime.compiled import Array


class NoSummary(NamedTuple):
    """The summary of constant leaves, which need nothing more."""


class ClassTotals(NamedTuple):
    """The weight of each class at each node."""

    weights: Array  # by node and class


class Moments(NamedTuple):
    """The statistics of least squares. Their variables are the regressors and, last, the target."""

    products: Array  # by node, variable and variable: the weighted sums of centred cross-products
    mean: Array  # by node and variable, as are the least and greatest values
    low: Array
    high: Array
    weight: Array


class NodeCurves(NamedTuple):
    """A scorecard's equation at each node, while it is being fitted."""

    coefficients: Array  # by node and term
    curves: Array  # the same, by node and slot
    output_low: Array  # the range that the equation's value is held within
    output_high: Array
    constant_loss: Array  # the validation loss of the mean, which is known only at the root


class NodeEquations(NamedTuple):
    """A scorecard's equation at each node, on the scale of its link."""

    intercept: Array
    slopes: Array  # by node and term
    output_low: Array  # the range that the equation's value is held within
    output_high: Array
    fitted_loss: Array  # the validation loss of the equation, without class weights
    constant_loss: Array  # and that of the node's mean, with them


Summary = NoSummary | ClassTotals | Moments | NodeCurves | NodeEquations
