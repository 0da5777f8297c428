"""Move a node's rows into its two children, keeping every column sorted."""

from frametree.model.walk import LEFT
from frametree.runtime.compiled import Array, helper, inline, kernel, signed, unsigned
from frametree.search.criteria.base import POSITION, TIED
from frametree.search.state import Table, in_window


@inline
def is_constant(entries: Array, start: int) -> bool:
    """Tell whether all entries are tied and in the order of their positions.

    The two ends rule most columns out.
    """
    if (entries[0] != start) | (entries[-1] != (start + len(entries) - 1 | TIED)):
        return False
    i = 1
    while i < len(entries) and entries[unsigned(i)] == start + i | TIED:
        i += 1
    return i == len(entries)


@helper
def move_rows(table: Table, at: Array, spare: Array, start: int, middle: int, stop: int) -> None:
    """Give each row its position in its child, so that a node's data stays contiguous."""
    moved = table.moved
    left, right = start, 0
    for position in range(start, stop):
        is_left = signed(table.sides[position] == LEFT)
        moved[position] = middle + right + ((left - middle - right) & -is_left)
        at[unsigned(left)] = spare[unsigned(right)] = at[position]
        left += is_left
        right += 1 - is_left
    for i in range(right):
        at[unsigned(middle + i)] = spare[i]


@helper
def partition_columns(
    table: Table, spare: Array, start: int, middle: int, stop: int, columns: tuple[int, int]
) -> None:
    """Partition these columns' entries stably by `table.moved`, and keep their tie bits right."""
    # Each entry is written to both sides and only one side advances, so there is no branch.
    moved = table.moved
    for column in range(columns[0], columns[1]):
        entries = table.entries[column, in_window(table, start, stop)]
        right = 0
        if table.has_ties[column]:
            if is_constant(entries, start):  # both children's entries are in place already
                entries[middle - start] &= POSITION
                continue
            left_tied = right_tied = 0
            for i in range(len(entries)):
                entry = signed(entries[i])
                position = moved[entry & POSITION]
                is_right = signed(position >= middle)
                left_tied &= entry
                right_tied &= entry
                entries[unsigned(i - right)] = position | left_tied
                spare[unsigned(right)] = position | right_tied
                right += is_right
                left_tied |= TIED & (is_right - 1)
                right_tied |= TIED & -is_right
        else:
            for i in range(len(entries)):
                position = moved[entries[i]]
                entries[unsigned(i - right)] = spare[unsigned(right)] = position
                right += position >= middle
        tail = entries[middle - start :]
        for i in range(len(tail)):
            tail[i] = spare[i]


@kernel
def set_aside(table: Table, spare: Array, kept: int, columns: tuple[int, int]) -> None:
    """Put last the rows whose new position is `kept` or more."""
    partition_columns(table, spare, signed(0), kept, len(table.moved), columns)
