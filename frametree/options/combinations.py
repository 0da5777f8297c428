"""What combines with what. This one table drives the refusals and docs/combinations.md.

A fit has a set of *traits*. Most are its options, which are checked as soon as they are given. The
target's type and the need to stream are added, and checked, when they become known.
"""

from collections.abc import Collection
from typing import NamedTuple

from frametree.runtime.errors import FrametreeError

EXPOSURE = "exposure="
EVENT = "event="
TREATMENT = "treatment="
LINEAR = 'leaf="linear"'
SCORECARD = 'leaf="scorecard"'
SQUARED_ERROR = 'criterion="squared_error"'
ABSOLUTE_ERROR = 'criterion="absolute_error"'
POISSON = 'criterion="poisson"'
GINI = 'criterion="gini"'
ENTROPY = 'criterion="entropy"'
CLASSIFICATION = 'task="classification"'
MONOTONE = "monotone="
SURROGATES = 'missing="surrogate"'
FOLD_COLUMN = "a fold column"

NUMBERS = "a target of numbers or counts"
ONE_CLASS = "a target of one class"
TWO_CLASSES = "a target of two classes"
MANY_CLASSES = "a target of over two classes"
STREAMING = "streaming or Dask"
PAST_MEMORY = "streaming or Dask, even unasked"

_CLASSES = (ONE_CLASS, TWO_CLASSES, MANY_CLASSES)
_RECODINGS = (EXPOSURE, EVENT, TREATMENT)


class Conflict(NamedTuple):
    """No trait among `these` can go with any among `those`."""

    these: tuple[str, ...]
    those: tuple[str, ...]
    message: str  # a template, with the two traits as `this` and `that`

    def broken_by(self, traits: Collection[str]) -> dict[str, str] | None:
        for this in self.these:
            for that in self.those:
                if this in traits and that in traits:
                    return {"this": this, "that": that}
        return None


class Requirement(NamedTuple):
    """Each trait among `these` needs one among `those`."""

    these: tuple[str, ...]
    those: tuple[str, ...]
    message: str

    def broken_by(self, traits: Collection[str]) -> dict[str, str] | None:
        is_broken = any(this in traits for this in self.these)
        return {} if is_broken and not any(that in traits for that in self.those) else None


_NOT_BOTH = "{this} and {that} cannot be combined. Give one."
_FOR_REGRESSION = (
    " is for regression, and the target {target!r} means classification. "
    'Drop the option, or pass task="regression" if the target suits that.'
)
_FOR_CLASSIFICATION = (
    " is for classification, and the target {target!r} means regression. "
    'Drop the option, or pass task="classification" if the target suits that.'
)
_CANNOT_STREAM = " cannot stream: it needs all rows in memory. {remedy}."

# The first rule that a fit breaks is the one that it hears of.
RULES: tuple[Conflict | Requirement, ...] = (
    # Each recoding turns the target into one criterion's regression.
    Conflict((EXPOSURE,), (EVENT, TREATMENT), _NOT_BOTH),
    Conflict((EVENT,), (TREATMENT,), _NOT_BOTH),
    Requirement(("control=",), (TREATMENT,), "control= names an arm, so it needs treatment=."),
    Requirement(
        ("adjust=",),
        (TREATMENT,),
        "adjust= names columns that effects allow for, so it needs treatment=.",
    ),
    Requirement(("entry=",), (EVENT,), "entry= says when watching began, so it needs event=."),
    Conflict(
        (EXPOSURE,),
        (SQUARED_ERROR, ABSOLUTE_ERROR, GINI, ENTROPY, CLASSIFICATION),
        'exposure= is for counts, with criterion="poisson".',
    ),
    Conflict(
        (EVENT,),
        (SQUARED_ERROR, ABSOLUTE_ERROR, GINI, ENTROPY, CLASSIFICATION),
        'event= is for times, with criterion="poisson".',
    ),
    Conflict(
        (TREATMENT,),
        (ABSOLUTE_ERROR, POISSON, GINI, ENTROPY),
        'treatment= is for effects, with criterion="squared_error".',
    ),
    Conflict((TREATMENT,), (SCORECARD,), "{this} cannot be combined with {that}."),
    Conflict(
        _RECODINGS, (LINEAR, "class_weight=", "costs="), "{this} cannot be combined with {that}."
    ),
    # Leaves
    Requirement(
        ("max_terms=",), (SCORECARD, LINEAR), 'max_terms= needs leaf="scorecard" or "linear".'
    ),
    Requirement(
        ("regressors=", "extrapolate="),
        (LINEAR,),
        'regressors= and extrapolate= need leaf="linear".',
    ),
    Conflict((SCORECARD,), (ABSOLUTE_ERROR,), "{this} cannot use {that}."),
    Conflict(
        (LINEAR,),
        (ABSOLUTE_ERROR, POISSON, GINI, ENTROPY),
        'leaf="linear" fits least squares, so it cannot use criterion={criterion!r}.',
    ),
    Conflict(
        (MONOTONE,),
        (LINEAR,),
        "{this} cannot be combined with {that}: neighbouring equations can cross. "
        "Use constant or scorecard leaves.",
    ),
    # Folds
    Conflict(
        ("groups=", "time="), (FOLD_COLUMN,), "{this} and {that} both choose the folds. Give one."
    ),
    # The target's type
    Conflict(
        (SQUARED_ERROR, ABSOLUTE_ERROR, POISSON),
        _CLASSES,
        "criterion={criterion!r}" + _FOR_REGRESSION,
    ),
    Conflict((LINEAR,), _CLASSES, "{this}" + _FOR_REGRESSION),
    Conflict((GINI, ENTROPY), (NUMBERS,), "criterion={criterion!r}" + _FOR_CLASSIFICATION),
    Conflict(("label=", "class_weight=", "costs="), (NUMBERS,), "{this}" + _FOR_CLASSIFICATION),
    Conflict(
        (MONOTONE,),
        (MANY_CLASSES,),
        "monotone= needs regression or two classes, and the target has {n_classes}.",
    ),
    Conflict(
        (SCORECARD,),
        (ONE_CLASS, MANY_CLASSES),
        'leaf="scorecard" takes numbers, counts or two classes, and the target has {n_classes}. '
        "Make it one class or the rest, or drop the option.",
    ),
    # Streaming. Without a `memory_limit`, the first two read the table whole, whatever its size.
    Conflict((ABSOLUTE_ERROR,), (STREAMING,), "criterion={criterion!r}" + _CANNOT_STREAM),
    Conflict((SURROGATES, MONOTONE), (STREAMING,), "{this}" + _CANNOT_STREAM),
    Conflict((EVENT, TREATMENT), (PAST_MEMORY,), "{this}" + _CANNOT_STREAM),
)


def are_compatible(traits: Collection[str]) -> bool:
    """Tell whether a fit may have all these traits."""
    return all(rule.broken_by(traits) is None for rule in RULES)


def refuse_incompatible(traits: Collection[str], **details: object) -> None:
    """Raise the error of the first rule that these traits break. `details` fill its message."""
    for rule in RULES:
        culprits = rule.broken_by(traits)
        if culprits is not None:
            raise FrametreeError(rule.message.format(**culprits, **details))
