"""MySQL and MariaDB."""

import math
import re
from collections.abc import Sequence

from frametree.export.dialects.quoting import doubling
from frametree.export.dialects.standard import Dialect
from frametree.features.feature import Feature
from frametree.model.split import Test
from frametree.runtime.errors import FrametreeError
from frametree.text.one_value import BLANKS

_EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"


class MySQL(Dialect):
    """MySQL, where instants are TIMESTAMP and durations TIME, and there is no NaN or infinity."""

    name = "mysql"
    ignores_case = True
    double_type = "DOUBLE"
    layout = "json_table"
    text_type = "TEXT CHARACTER SET utf8mb4"
    is_lenient = True
    text_kinds = ("number", "datetime", "time")
    is_text = "CHARSET({}) <> 'binary'"
    matches = "{} REGEXP CONCAT('(?-i)', {})"
    real_day = "CONVERT(DATE({} + INTERVAL 0 DAY) USING utf8mb4)"
    field = "SUBSTRING_INDEX(SUBSTRING_INDEX({0}, '{1}', {2}), '{1}', -1)"
    weekday = "(WEEKDAY({}) + 1)"
    without_nan = "{}"
    # As bytes, since the usual collations ignore case, accents and trailing spaces.
    compared = "CAST({} AS BINARY)"

    def identifier(self, name: str) -> str:
        return doubling(name, "`")

    def text(self, text: str) -> str:
        """Return a literal that reads alike in any character set, and if backslashes escape."""
        if re.search(r"[\\\x01-\x1f]", text):
            return self.to_text(f"X'{text.encode().hex()}'")
        return super().text(text) if text.isascii() else self.to_text(super().text(text))

    def double(self, value: float) -> str:
        if math.isinf(value):
            raise FrametreeError("The tree's result can be infinite, which mysql cannot hold.")
        return super().double(value)

    def value(self, column: Feature) -> str:
        value = super().value(column)
        is_naive = column.kind == "datetime"
        return f"({value} + INTERVAL 0 DAY)" if is_naive else value  # null for 0000-00-00

    def parsed_type(self, column: Feature) -> str:
        precise = {"datetime": "DATETIME(6)", "time": "TIME(6)"}
        return precise.get(column.kind) or super().parsed_type(column)

    def joined(self, texts: Sequence[str]) -> list[str]:
        first, *middle, last = texts
        return [f"CONCAT({first},", *(f"{text}," for text in middle), f"{last})"]

    def _stripped(self, text: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(f'^[{BLANKS}]+|[{BLANKS}]+$')}, '')"

    def to_text(self, value: str) -> str:
        return f"CONVERT({value} USING utf8mb4)"

    def _microseconds(self, column: Feature, value: str) -> str:
        if column.kind == "instant":  # as stored, with no passage through the connection's zone
            return f"(NULLIF(UNIX_TIMESTAMP({value}), 0) * 1000000)"
        moment = value if column.kind == "datetime" else f"ADDTIME({_EPOCH}, {value})"
        return f"TIMESTAMPDIFF(MICROSECOND, {_EPOCH}, {moment})"

    def _seconds(self, column: Feature, value: str) -> str:
        return f"({self._microseconds(column, value)} / 1e6)"

    def _local(self, moment: str, column: Feature) -> str:
        """Shift the instant by a fixed offset, since a server may lack the tables of zones."""
        seconds = f"FLOOR(NULLIF(UNIX_TIMESTAMP({moment}), 0)) + {60 * self._offset(column)}"
        return f"({_EPOCH} + INTERVAL ({seconds}) SECOND)"

    def comparison(self, test: Test, operator: str, null_is_false: bool = False) -> str:
        if test.threshold == -math.inf:
            return self.if_present(test.column, self.constant(operator == ">"))
        return super().comparison(test, operator, null_is_false)

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        if column.kind in ("instant", "duration"):
            return self._microseconds(column, self.value(column)), str(cut // 1000)
        return super()._time_operands(column, cut)

    def _among(self, value: str, operator: str, constants: Sequence[object]) -> str:
        finite = [constant for constant in constants if constant not in (math.inf, -math.inf)]
        return (
            super()._among(value, operator, finite) if finite else self.constant(operator != "IN")
        )
