"""The names of folds, and of the arrays that a block carries for them. `folds/` fills those."""

from typing import Literal, NamedTuple

from frametree.runtime.compiled import Array

MAX_FOLDS = 100
N_UNITS = 1024  # past this many, several units share a number, and count as one

SchemeKind = Literal["random", "given", "groups", "id", "periods", "ahead", "copies", "order"]


class Tag(NamedTuple):
    """The name of an array with an entry for each row of a block."""

    holds: str
    of: tuple[str, ...] = ()  # a column, or a scheme


Tags = dict[Tag, Array]


class Scheme(NamedTuple):
    """One way to divide the rows into folds.

    Its *units* are the rows that err together, such as a customer's or a month's. No unit spans
    two folds, and the error of a score is counted in units.
    """

    kind: SchemeKind
    column: str = ""

    @property
    def fold_tag(self) -> Tag:
        return Tag("fold", self)

    @property
    def unit_tag(self) -> Tag:
        return Tag("unit", self)

    @property
    def is_consecutive(self) -> bool:
        return self.kind in ("periods", "ahead", "order")

    @property
    def finds_units(self) -> bool:
        """Whether its folds follow from the rows' structure, and not from chance or the user."""
        return self.kind not in ("random", "given")


class Fold(NamedTuple):
    scheme: Scheme
    number: int  # from 0


LATER_FOLD = 1  # of an "ahead" scheme, which holds out only this one
RANDOM = Scheme("random")
POSITION = Tag("position")  # in the table, from 0
LOT = Tag("lot")  # a random number of 32 bits, which follows from the row's values and the seed


def source_tag(column: str) -> Tag:
    """Return the tag of the keys of a column that serves only to make folds."""
    return Tag("keys", (column,))
