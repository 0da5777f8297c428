"""Sort some of a node's rows by their codes, with no call back to Python."""

from frametree.encode.codes import NO_KEYS, key_at
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, helper, inline, signed, unsigned
from frametree.runtime.compiled.vectors import prefetch
from frametree.search.criteria.base import POSITION, TIED
from frametree.search.state import BinScratch, Table

_FEW = 24  # rows, which are sorted by insertion
_CODE_SHIFT = 32


@inline
def item_for(code: int, position: int) -> int:
    """Pack a code above a position, so that items sort by their codes."""
    return signed(code) << _CODE_SHIFT | position


@helper
def sort_window(table: Table, at: Array, scratch: BinScratch, start: int, stop: int) -> None:
    """Give a small node entries, from which it and all its descendants are searched."""
    table.window[0] = start
    table.window[1] = stop
    items = scratch.items
    rows = at[start:stop]
    by_row = table.codes.by_row
    for i in range(len(rows)):
        prefetch(by_row[rows[i]])
    for column in range(len(table.entries)):
        for i in range(len(rows)):
            items[i] = item_for(by_row[rows[i], column], start + i)
        entries = table.entries[column, : len(rows)]
        table.has_ties[column] = sort_items(table, at, scratch, column, entries)
        last = key_at(table.codes, table.keys, column, at[entries[-1] & POSITION])
        table.has_missing[column] = last == MISSING


@helper
def sort_items(table: Table, at: Array, scratch: BinScratch, column: int, entries: Array) -> bool:
    """Sort the first of `scratch.items` into entries, and tell whether any are tied."""
    items = scratch.items[: len(entries)]
    spare = scratch.items[len(entries) : 2 * len(entries)]
    if len(items) <= _FEW:
        _insert(items)
    else:
        for shift in range(_CODE_SHIFT, _CODE_SHIFT + 16, 8):
            if _sort_by_digit(items, spare, scratch.digit_counts, shift):
                items, spare = spare, items
    previous = signed(-1)
    ties = 0
    for i in range(len(items)):
        code = items[i] >> _CODE_SHIFT
        tied = TIED * (code == previous)
        entries[i] = items[i] & POSITION | tied
        previous = code
        ties |= tied
    if ties and table.codes.key_rows[column] != NO_KEYS:
        return _order_runs(table.keys[table.codes.key_rows[column]], at, entries, spare)
    return ties != 0


@inline
def _insert(items: Array) -> None:
    """Sort a few items by insertion."""
    for i in range(1, len(items)):
        item = items[i]
        j = signed(i)
        while j > 0 and items[unsigned(j - 1)] > item:
            items[unsigned(j)] = items[unsigned(j - 1)]
            j -= 1
        items[unsigned(j)] = item


@inline
def _sort_by_digit(items: Array, result: Array, counts: Array, shift: int) -> bool:
    """Make one pass of a radix sort, or return False if all the items share the digit."""
    in_any = 0
    in_all = -1
    for i in range(len(items)):
        in_any = in_any | items[i]
        in_all = in_all & items[i]
    digits = (in_any >> shift & 255) + 1
    if not (in_any ^ in_all) >> shift & 255:
        return False
    for digit in range(digits):
        counts[digit] = 0
    for i in range(len(items)):
        counts[unsigned(items[i] >> shift & 255)] += 1
    total = 0
    for digit in range(digits):
        count = counts[digit]
        counts[digit] = total
        total += count
    for i in range(len(items)):
        digit = unsigned(items[i] >> shift & 255)
        result[unsigned(counts[digit])] = items[i]
        counts[digit] += 1
    return True


@inline
def _order_runs(keys: Array, at: Array, entries: Array, run_keys: Array) -> bool:
    """Order each run of one code by its keys, with a Shell sort. Tell whether any keys are tied."""
    start = 0
    has_ties = False
    for stop in range(1, len(entries) + 1):
        if stop < len(entries) and entries[unsigned(stop)] >= TIED:
            continue
        run = entries[start:stop]
        start = stop
        if len(run) == 1:
            continue
        spacing = 1
        for i in range(len(run)):
            run[i] &= POSITION
            run_keys[i] = keys[at[run[i]]]
            spacing = len(run) if i and run_keys[i] < run_keys[i - 1] else spacing
        while spacing > 1:
            spacing = max(spacing * 5 // 11, 1)
            for i in range(spacing, len(run)):
                key = run_keys[i]
                entry = run[i]
                j = signed(i)
                while j >= spacing and run_keys[j - spacing] > key:
                    run_keys[j], run[j] = run_keys[j - spacing], run[j - spacing]
                    j -= spacing
                run_keys[j] = key
                run[j] = entry
        for i in range(1, len(run)):
            run[i] |= TIED * (run_keys[i] == run_keys[i - 1])
            has_ties |= run_keys[i] == run_keys[i - 1]
    return has_ties
