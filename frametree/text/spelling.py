"""How a column spells its numbers or times, as rewrites that end in plain numbers or ISO 8601.

polars and Python run the same patterns, so these keep to what both regex engines share.
"""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "boolean", "datetime", "instant", "time", "duration"]
# A pattern and its replacement, or a table of replacements for the words that it finds.
Rewrite = tuple[str, str | dict[str, str]]

CURRENCY = r"[A-Z]{0,2}[$¢£¥฿₠-₿]|(?:Rs|Rp|kr|Fr)\.?"
SCALES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9"}
SPACES = " \xa0\u2009\u202f"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
MONTH_AND_NUMBER = rf"{_MONTH}-(\d\d)$"
_PAST_MIDNIGHT = r"^(?:2[4-9]|[3-9]\d)(?::[0-5]\d){1,2}$"
_MINUTE_REWRITES: list[Rewrite] = [
    (r"^(\d:[\d.]+)$", r"0\g<1>"),
    (r"^(\d+:[0-5]\d(?:\.\d+)?)$", r"0:\g<1>"),
]
_YEAR = r"(\d{4}|\d\d)"
_END = r"(?:$|t|:|,? +(?:at )?)"  # what follows a date
_MONTH_NUMBERS = {f"-{name}-": f"-{number:02}-" for number, name in enumerate(MONTHS, 1)}
# From the 12-hour clock to the 24-hour one: " 01p:" is " 13:".
_HOURS = {f" {hour % 12 or 12:02}{'ap'[hour // 12]}:": f" {hour:02}:" for hour in range(24)}
_WORDS = _MONTH_NUMBERS | _HOURS


@dataclass(frozen=True)
class Spelling:
    """One way to write a column's numbers or times as text."""

    kind: Kind
    choice: bool | None = None  # the value of its `option`, if that has been shown
    unit: str = ""  # or currency
    needs_unit: bool = False  # on every number but zero
    has_month_years: bool = False  # Jan-24 is a month of 2024, and not a day of January
    in_minutes: bool = False  # a duration of 25:10 is minutes and seconds
    may_pass_midnight: bool = False  # a time of 25:10 is later than any time of day
    # Python always reads these forms. SQL needs helpers for each, so only if training had it.
    has_month_names: bool = False
    has_worded_clocks: bool = False  # beside am, pm or the name of a month
    has_formatted_amounts: bool = False  # as in (1,200), $-, $ 5, $-5 or 1 200

    @property
    def option(self) -> str:
        """The name of the option whose value is `choice`."""
        return "decimal_comma" if self.kind == "number" else "day_first"

    @property
    def has_comma(self) -> bool:
        return self.kind == "number" and bool(self.choice)

    @property
    def order_text(self) -> str:
        """The order of day and month in words, or "" if no date has shown it."""
        if self.option != "day_first" or self.choice is None:
            return ""
        return "day first" if self.choice else "month first"

    @property
    def pattern(self) -> str:
        """The pattern that a number must match before it is rewritten."""
        mark, groups = self._marks
        scale = "" if self.unit[:1] in SCALES else f"|[{''.join(SCALES)}]"
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d\d\d?)*{groups}\d{{3}})"
        digits = rf"(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+{scale})?"
        unit = self._unit_pattern
        space = f"[{SPACES}]*"
        sign = "[+−-]?"
        amounts = [] if self.needs_unit else [digits]
        if self.unit:
            amounts += [f"{unit}{space}{sign}{digits}", f"{digits}{space}{unit}"]
        # Accountants put a negative amount in brackets, and write a dash for zero.
        forms = [rf"{sign}{amount}|\({amount}\)" for amount in amounts]
        forms.append(f"0+(?:{mark}0*)?")
        if self.unit:
            forms.append(rf"{unit}{space}(?:\({digits}\)|[-–]+)|[-–]{space}{unit}")
        return _ascii(f"^(?:{'|'.join(forms)}|[+-]?(?i:inf|infinity))$")

    @property
    def rewrites(self) -> list[Rewrite]:
        """The rewrites of stripped text, which must be in lower case unless it is a number."""
        if self.kind == "number":
            steps = self._number_rewrites()
        elif self.kind == "time":
            steps = [(_PAST_MIDNIGHT, "23:59:59.999999")] if self.may_pass_midnight else []
            steps += [("^", "1970-01-01 "), *_clock_rewrites()]
        elif self.kind == "duration":
            steps = _MINUTE_REWRITES if self.in_minutes else []
        else:
            steps = _day_rewrites(self.choice, self.has_month_years)
        return [(_ascii(pattern), new) for pattern, new in steps]

    @property
    def _marks(self) -> tuple[str, str]:
        """The patterns of the decimal mark, and of the marks between thousands."""
        return (",", f"[.'’{SPACES}]") if self.choice else (r"\.", f"[,'’{SPACES}]")

    @property
    def _unit_pattern(self) -> str:
        """The pattern of the unit and its plural: 1 year goes with 2 years, but ms is not m."""
        literal = re.sub(r"([$.^*+?()\[\]{}|\\])", r"\\\1", self.unit)
        return literal + "s?" if re.search("[a-z]{2}$", self.unit) else literal

    def _number_rewrites(self) -> list[Rewrite]:
        unit = self._unit_pattern
        _, groups = self._marks
        steps: list[Rewrite] = []
        if self.unit:
            steps.append((rf"^([(+−-]?){unit}|{unit}\)?$", r"\g<1>"))
        steps += [(rf"{groups}|\)", ""), ("^[(−]", "-")]
        if self.unit:
            steps.append(("^[-–]+$", "0"))  # an accountant's zero
        if self.choice:
            steps.append((",", "."))
        return [*steps, (f"[{''.join(SCALES)}]", SCALES)]


def _day_rewrites(day_first: bool | None, has_month_years: bool) -> list[Rewrite]:
    """Return the rewrites that put a date, and any time after it, into ISO 8601.

    An @ marks a date whose fields are in order, so that no later pattern takes it.
    """

    def ordered(pattern: str, year: int, month: int, day: int | None) -> Rewrite:
        """Rewrite the groups with these numbers as year-month-day. No day means the first."""
        return f"^{pattern}", rf"@\g<{year}>-\g<{month}>-" + (rf"\g<{day}> " if day else "1")

    # With the order open, only a day past the 12th can be told from a month, or need be.
    day = r"(\d\d?)" if day_first is not None else r"(1[3-9]|[23]\d)"
    steps: list[Rewrite] = [
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
        (r"(\d)(?:st|nd|rd|th)\b", r"\g<1>"),
        # The year goes before the clock in "jan 5 10:30:00 2024".
        (r"^([a-z]{3}) +(\d\d?) (\d\d?:[\d:]+(?: \S+)?) (\d{4})$", r"\g<1> \g<2> \g<4> \g<3>"),
        ordered(rf"(\d{{4}})[-/.年 ](\d\d?|[a-z]{{3}})[-/.月 ](\d\d?)日?{_END}", 1, 2, 3),
        ordered(rf"(\d\d?)[-/. ]*{_MONTH}[-/, ]*{_YEAR}{_END}", 3, 2, 1),
        ordered(rf"{_MONTH}[-/ ]*(\d\d?)[-/, ]+{_YEAR}{_END}", 3, 1, 2),
        ordered(rf"{_MONTH}[-/, ]+(\d{{4}})$", 2, 1, None),
        ordered(rf"{_MONTH} ?'(\d\d)$", 2, 1, None),
    ]
    if has_month_years:
        steps.append(ordered(MONTH_AND_NUMBER, 2, 1, None))
    steps += [
        ordered(r"([12]\d{3})[-/年](\d\d?|[a-z]{3})月?$", 1, 2, None),
        ordered(r"(\d\d?)[-/]((?:19|20)\d\d)$", 2, 1, None),
        # A code such as 1.2.10 is no date, so a short year needs slashes or two digits throughout.
        (r"^(\d\d?)[-.](\d\d?)[-.](\d{4})", r"\g<1>/\g<2>/\g<3>"),
        (r"^(\d\d)[-.](\d\d)[-.](\d\d)", r"\g<1>/\g<2>/\g<3>"),
    ]
    if day_first is None:
        # A date such as 5/5 reads alike in both orders, and an = marks it.
        alike = "|".join(f"0?{number}/0?{number}" for number in range(1, 13))
        steps += [(f"^({alike})/", r"=\g<1>/"), ordered(rf"=(\d+)/(\d+)/{_YEAR}{_END}", 3, 2, 1)]
    if day_first is not False:
        steps.append(ordered(rf"{day}/(\d\d?)/{_YEAR}{_END}", 3, 2, 1))
    if not day_first:
        steps.append(ordered(rf"(\d\d?)/{day}/{_YEAR}{_END}", 3, 1, 2))
    # The century of a short year is fixed, so that a file reads the same in any year.
    centuries = [(r"^@([0-3]\d-)", r"20\g<1>"), (r"^@(\d\d-)", r"19\g<1>"), ("^@| $", "")]
    zones = [(r"(?:utc|gmt)([+-])", r"\g<1>"), ("gmt$", "z")]
    return [*steps, *centuries, *zones, *_clock_rewrites()]


def _clock_rewrites() -> list[Rewrite]:
    """Return the rewrites that pad each field, and turn month names, am and pm into numbers."""
    return [
        (r"([-+ ])(\d)\b", r"\g<1>0\g<2>"),
        (rf" (\d\d)(:[\d:.]+)[{SPACES}]?([ap])\.?m\.?", r" \g<1>\g<3>\g<2>"),
        (rf"-(?:{'|'.join(MONTHS)})-| (?:0[1-9]|1[0-2])[ap]:", _WORDS),
    ]


def _ascii(pattern: str) -> str:
    """Limit a pattern to ASCII digits, since both engines would take those of any script."""
    return pattern.replace(r"[\d", "[0-9").replace(r"\d", "[0-9]")
