"""Rewrite text in SQL, from the forms that training had into those of dialects/plain.py.

A rewrite need not check its text, since the result is read only if it is plain.
"""

from collections.abc import Mapping

from frametree.export.dialects import Dialect, plain
from frametree.export.sql.cases import INDENT, Clause, case
from frametree.export.sql.stages import Role, Stages
from frametree.text.spelling import SPACES, Spelling

_CENTURY_PIVOT = "'40'"  # as in text/spelling.py, a shorter year below this is in the 2000s
_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip


class Respeller:
    """The helpers that respell one column. A form that training lacked adds none."""

    def __init__(self, dialect: Dialect, stages: Stages, column: str, spelling: Spelling) -> None:
        self._dialect = dialect
        self._stages = stages
        self._column = column
        self._spelling = spelling

    def plain(self, text: str) -> str:
        """Add the helpers that this text needs, and return the SQL of its plain form."""
        spelling = self._spelling
        if spelling.has_formatted_amounts:
            return self._amount(text)
        if not spelling.has_worded_clocks:
            return self._day(text)
        if spelling.kind == "time":
            _, clock = self._day_and_clock(self._joined("' '", text))
            return f"TRIM({clock})"
        day, clock = self._day_and_clock(text)
        return self._helper("moment", self._joined(self._day(day), clock))

    def _helper(self, view: str, sql: str) -> str:
        role: Role = "amounts" if self._spelling.kind == "number" else "dates"
        return self._stages.add(role, [self._column, view], sql, self._dialect.text_type)

    def _joined(self, *texts: str) -> str:
        return " ".join(self._dialect.joined(texts))

    def _replaced(self, text: str, replacements: Mapping[str, str]) -> str:
        for old, new in replacements.items():
            text = f"REPLACE({text}, {self._dialect.text(old)}, {self._dialect.text(new)})"
        return text

    # Amounts

    def _amount(self, text: str) -> str:
        """Add helpers that turn $ (1 200.50) into -$1,200.50, and $ - into 0."""
        _, group = plain.marks(self._spelling)
        in_ascii = dict.fromkeys(SPACES.strip(" "), " ") | {"−": "-", "’": "'"}
        text = self._helper("ascii", self._replaced(text, in_ascii))
        units = plain.units(self._spelling)
        for unit in units:
            beside_digits = {f"{unit} ": unit, f" {unit}": unit}
            sign_first = {f"{unit}(": f"({unit}", f"{unit}-": f"-{unit}"}
            text = self._replaced(text, beside_digits | sign_first)
        text = self._helper("grouped", self._replaced(text, {" ": group, "'": group}))
        is_bracketed = [f"{text} LIKE '(%)'", f"{text} NOT LIKE '%)%)'"]
        clauses = [Clause(is_bracketed, self._replaced(text, {"(": "-", ")": ""}))]
        if units:
            clauses.append(Clause([f"{text} = {self._dialect.text('-' + units[-1])}"], "'0'"))
        return self._helper("signed", case([*clauses, Clause([], text)], INDENT))

    # Clocks

    def _day_and_clock(self, text: str) -> tuple[str, str]:
        """Add helpers that divide "Feb 28, 2024, 3:05 PM" into its day and " 15:05:00"."""
        dialect = self._dialect
        words = self._helper("lower", self._replaced(f"LOWER({text})", {", ": " ", "\u202f": " "}))
        to_hour = self._helper("to_hour", dialect.field_of(words, ":", 1))
        has_clock = [f"{words} LIKE '%:%'", f"({to_hour} LIKE '% _' OR {to_hour} LIKE '% __')"]

        def if_clock(view: str, sql: str, otherwise: str) -> str:
            return self._helper(view, case([Clause(has_clock, sql), Clause([], otherwise)], INDENT))

        day = if_clock("day", f"TRIM(SUBSTR({to_hour}, 1, LENGTH({to_hour}) - 2))", text)
        digits = f"TRIM(SUBSTR({to_hour}, LENGTH({to_hour}) - 1))"
        hour = if_clock("hour", dialect.padded(digits, 2, "'0'"), "NULL")
        after_hour = f"SUBSTR({words}, LENGTH({to_hour}) + 1)"
        minutes = self._helper(
            "minutes", f"TRIM({self._replaced(after_hour, {'am': '', 'pm': ''})})"
        )
        seconds = f"CASE WHEN {minutes} LIKE ':__' THEN ':00' ELSE '' END"
        clock = self._joined("' '", self._hour_of_day(hour, words), minutes, seconds)
        return day, if_clock("clock", clock, "''")

    def _hour_of_day(self, hour: str, words: str) -> str:
        """Add a helper that turns the two digits of an hour into those of the 24-hour clock."""
        is_morning = f"{words} LIKE '%am'"
        is_afternoon = f"{words} LIKE '%pm'"
        clauses = [
            Clause([f"NOT ({is_morning} OR {is_afternoon})"], hour),
            Clause([is_morning, f"{hour} BETWEEN '01' AND '11'"], hour),
            Clause([is_morning, f"{hour} = '12'"], "'00'"),
            Clause([is_morning], "NULL"),
            *(Clause([f"{hour} = '{late % 12 or 12:02}'"], f"'{late}'") for late in range(12, 24)),
        ]
        return self._helper("hour_of_day", case(clauses, INDENT))

    # Days

    def _day(self, text: str) -> str:
        in_order = self._in_iso_order(text) if self._spelling.order_text else text
        if self._spelling.has_month_names:
            return f"COALESCE({self._from_month_name(text)}, {in_order})"
        return in_order

    def _from_month_name(self, text: str) -> str:
        """Add helpers that turn Feb 28, 2024 into 2024-02-28, and other text into null."""
        dialect = self._dialect

        def fields_of(date: str) -> list[str]:
            return [dialect.field_of(date, "/", number) for number in (1, 2, 3)]

        def with_slashes(day: str, month: str, year: str) -> str:
            return self._joined(day, "'/'", month, "'/'", year)

        separators = dict.fromkeys([", ", " ", "-"], "/")
        words = self._helper("words", self._replaced(f"LOWER({text})", separators))
        first, second, third = fields_of(words)
        has_day = f"{words} LIKE '%/%/%'"
        has_only_a_year = f"{words} LIKE '%/____'"
        if self._spelling.has_month_years:
            has_only_a_year += f" OR {text} LIKE '%-__'"
        orders = [
            Clause([f"{words} LIKE '%/%/%/%'"], "NULL"),  # it has a weekday
            Clause([has_day, f"{first} LIKE '___%'"], with_slashes(second, first, third)),
            Clause([has_day], words),
            Clause([has_only_a_year], with_slashes("'1'", first, second)),
        ]
        day, name, year = fields_of(self._helper("named", case(orders, INDENT)))
        months = [
            Clause([f"{name} IN ('{month[:3]}', '{month}')"], f"'{number:02}'")
            for number, month in enumerate(_MONTH_NAMES, 1)
        ]
        month = self._helper("month", case(months, INDENT))
        is_date = dialect.ends_in_a_year("(" + with_slashes(day, "'1'", year) + ")")
        return self._helper("iso", case([Clause([is_date], self._iso(year, month, day))], INDENT))

    def _in_iso_order(self, text: str) -> str:
        """Add helpers that turn 9/5/24 8:30 into 2024-05-09 08:30, and leave other text alone."""
        dialect = self._dialect
        with_slashes = self._replaced(dialect.field_of(text, " ", 1), {".": "/", "-": "/"})
        date = self._helper("date", with_slashes)
        first, second, year = (dialect.field_of(date, "/", number) for number in (1, 2, 3))
        day, month = (first, second) if self._spelling.choice else (second, first)
        clock = f"SUBSTR({text}, LENGTH({date}) + 1)"
        with_two_digits = self._replaced(clock, {" ": " 0"})
        reordered = self._iso(
            year,
            dialect.padded(month, 2, "'0'"),
            day,
            f"CASE WHEN {text} LIKE '% _:%' THEN {with_two_digits} ELSE {clock} END",
        )
        clauses = [Clause([dialect.ends_in_a_year(date)], reordered), Clause([], text)]
        return self._helper("iso", case(clauses, INDENT))

    def _iso(self, year: str, padded_month: str, day: str, *clock: str) -> str:
        """Join a date's fields as ISO 8601 has them. The year may have two digits."""
        dialect = self._dialect
        recent, old = (dialect.padded(year, 4, century) for century in ("'20'", "'19'"))
        full_year = f"CASE WHEN {year} < {_CENTURY_PIVOT} THEN {recent} ELSE {old} END"
        pieces = [full_year, "'-'", padded_month, "'-'", dialect.padded(day, 2, "'0'"), *clock]
        return f"\n{3 * INDENT}".join(dialect.joined(pieces))
