"""The cells of a text file or a sheet, as rows below a header."""

import functools
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import count_text
from frametree.sources import totals
from frametree.sources.layout import find_header
from frametree.sources.locations import Location
from frametree.sources.parts import Part

_FOOT_ROWS = 500


@dataclass(frozen=True)
class TextOptions:
    """None leaves the choice to the reader, which refuses a file that it cannot be sure of."""

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    null_values: tuple[str, ...] | None = None
    caller: str = "fit"  # or "read_text", or "command": whose terms a remedy is given in

    def remedy(self, option: str, *values: Any) -> str:
        """How this caller gives the option one of these values."""
        if self.caller != "command":
            given = f"{option}={' or '.join(map(repr, values))}"
            is_own = self.caller == "read_text" or option == "exclude"
            return given if is_own else f"ft.read_text(path, {given}) as the data"
        flag = option.replace("_", "-")
        if isinstance(values[0], bool):
            return " or ".join(f"--{flag}" if value else f"--no-{flag}" for value in values)
        listed = values[0] if isinstance(values[0], list) else values[:1]
        return f"--{flag} {shlex.join(listed)}"


class Cells(Part):
    """Each cell is the text that was written, and an empty one is "" until `batches`."""

    separator = ","
    levels: Collection[str] = ()  # a fitted tree's, in lower case, which never name a total
    _may_have_totals = True  # as far as the blocks so far show

    def __init__(
        self, location: Location, options: TextOptions, is_fit: bool, head: list[list[str]]
    ) -> None:
        super().__init__(location)
        if not any(cell.strip() for row in head for cell in row):
            raise FrametreeError(f"{location} is empty.")
        header = find_header(head, options.header)
        if header.like_data and options.header is None:
            raise FrametreeError(
                f"The first row of {location} looks like data and not a header: "
                f"{listing(header.like_data, 5)}. Say which with "
                f"{options.remedy('header', False, True)}."
            )
        self.options, self._is_fit = options, is_fit
        self.names, self._top = header.names, header.end
        self._places = [str(place) for place in range(len(self.names))]
        self.schema = pa.schema(dict.fromkeys(header.columns, pa.string_view()))
        above = f"{count_text(header.titles, 'line')} above the header of {location.name}"
        self.notes = [above] if header.titles else []

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, with columns named by their places.

        If rows differ in length, `fields` has each one's, and the columns are cut or padded to fit.
        """
        raise NotImplementedError

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        """A fit leaves totals and notes out. A prediction keeps them, so that positions hold."""
        places = {name: str(place) for place, name in reversed(list(enumerate(self.names)))}
        text = pl.col(list({places[name] for name in names}))
        count, notes, labels = 0, 0, Counter[str]()
        for cells in self._rows():
            is_aside, notes = cells["note"], notes + int(cells["note"].sum())
            if len(named := self._named(cells)):
                named = named.filter(pl.col("label").is_in(self._totals))
                is_aside |= cells["row"].is_in(named["row"].implode())
                labels.update(named["label"])
            runs = [(len(cells) - int(is_aside.sum()), False)]
            if self._is_fit:
                cells = cells.filter(~is_aside)
            else:
                runs = is_aside.rle().struct.unnest().rows()
            # Text stays in the form that polars holds, so that it comes back with no copy.
            table = cells.select(text.replace("", None)).to_arrow(
                compat_level=pl.CompatLevel.newest()
            )
            table = table.select([places[name] for name in names]).rename_columns(names)
            for length, aside in runs:
                yield table[:length].replace_schema_metadata({"totals": ""} if aside else None)
                table, count = table[length:], count + length
        if self.rows is None and labels:
            total = f"{count_text(labels.total(), 'row')} of totals in {self.location.name}"
            self.notes.append(f"{total} ({listing(labels, 5)})")
        if self.rows is None and notes:
            self.notes.append(f"{count_text(notes, 'row')} below the table of {self.location.name}")
        self.rows = count

    def _named(self, cells: pl.DataFrame) -> pl.DataFrame:
        kept = self.options.categories
        places = [str(place) for place, name in enumerate(self.names) if name not in kept]
        if not (places and self._may_have_totals):
            return pl.DataFrame()
        return totals.named_total(cells.filter(~pl.col("note")), places, self.levels)

    @functools.cached_property
    def _totals(self) -> list[str]:
        """This takes a pass of its own, so it waits for a row that has a total's name."""
        places, found, gaps, ends = self._places, [], [], []
        for cells in self._rows():
            cells = cells.filter("filled", ~pl.col("note"))
            ends += [*cells["row"].head(1), *cells["row"].tail(1)]
            if len(named := self._named(cells)):
                found.append(named)
                cells = cells.join(named, "row", how="anti")
            gaps.append(cells.select(pl.col(places).str.strip_chars().eq("").sum(), pl.len()))
        *counts, height = pl.concat(gaps).sum().row(0)
        full = [place for place, count in zip(places, counts, strict=True) if 20 * count < height]
        sure, doubtful = totals.judge(named := pl.concat(found), full, [ends[0], ends[-1]])
        if doubtful and self._is_fit:
            rows = named.filter(label=doubtful[0])
            name = next(n for n, c in zip(self.names, rows, strict=False) if doubtful[0] in c[0])
            raise FrametreeError(
                f"{self.location}: rows {listing(rows['row'], 5)} are named {doubtful[0]!r}, and "
                "may be totals. Delete them, or keep them as data with "
                f"{self.options.remedy('categories', [name])}."
            )
        return sure

    def _rows(self) -> Iterator[pl.DataFrame]:
        """The blocks, with each `row`'s number, and whether it is `filled` or a `note`."""
        places, width = self._places, len(self._places)
        unnamed = [place for place in places[1:] if not self.names[int(place)]]
        fields = pl.col("fields")
        short: list[pl.DataFrame] = []  # the two shortest rows
        for cells in self._with_notes():
            data = cells.filter("filled", ~pl.col("note"))
            if unnamed and data.select(_is_filled(unnamed).any()).item():
                raise FrametreeError(
                    f"A column of {self.location} has values but no name. Name it."
                )
            odd = data.filter(fields != width)
            # Between spaces, a cell that is left out moves those after it.
            self._refuse(odd if self.separator == " " else odd.filter(fields > width))
            if len(odd):
                usual = data.select(pl.col(places).ne_missing("").mean() > 0.5).row(0)
                last = max(place + 1 for place in range(width) if usual[place] or not place)
                short = [pl.concat([*short, odd.with_columns(last=last)]).bottom_k(2, by="fields")]
            is_row = (fields == width) | (width == 1) | (pl.col("filled") & ~pl.col("note"))
            yield cells.filter("filled" if self._is_fit else is_row)
        # Leaving out empty fields is a writer's habit. One row alone has lost some.
        for two in short:
            self._refuse(
                two.filter(fields == fields.min(), fields.is_unique(), fields < pl.col("last"))
            )

    def _with_notes(self) -> Iterator[pl.DataFrame]:
        """The last rows are held back, since only the end shows which are notes or padding."""
        places, width = self._places, len(self._places)
        held, start = pl.DataFrame(), self._top + 1
        end = pl.col("filled").cum_max(reverse=True).sum()
        for cells in self._blocks():
            fields = pl.col("fields") if "fields" in cells else pl.lit(width)
            is_full = cells.select(_is_filled(places[:1]).all()).item()  # which spares the others
            filled = pl.lit(True) if is_full else _is_filled(places) | (fields > width)
            cells = cells.with_row_index("row", start).select(
                *places, "row", fields=fields, filled=filled, note=False
            )
            start, earlier = start + len(cells), len(held)
            held = pl.concat([held, cells]) if earlier else cells
            # A block goes whole if it can, since parts of two would have to be copied into one.
            if (count := min(held.select(end).item() - _FOOT_ROWS, earlier)) > 0:
                yield held[:count]
                held = held[count:]
        if len(held) and (count := held.select(end).item() - _FOOT_ROWS) > 0:
            yield held[:count]
            held = held[count:]
        if width > 1 and len(held):
            held = held[: held.select(end).item()]
            rows = held.select(*places, "fields").rows()
            notes = totals.foot([[*row[:-1], ""][: row[-1]] for row in rows], width, self.levels)
            held = held.with_columns(note=pl.int_range(pl.len()).is_in(notes))
        yield from [held] if len(held) else []

    def _refuse(self, ragged: pl.DataFrame) -> None:
        for row in ragged.head(1).iter_rows(named=True):
            cells = list(row.values())[: min(row["fields"], len(self.names))]
            text = self.separator.join(cells + ["…"] * (row["fields"] > len(cells)))
            raise FrametreeError(
                f"{self.location}: row {row['row']:,} has {row['fields']} fields, and the header "
                f"has {len(self.names)}: {text[:60]!r}. Mend that ragged row."
            )


def _is_filled(places: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(places).str.strip_chars(" \t\xa0`\x1a").ne_missing(""))
