"""What DuckDB and PostgreSQL share: an operator fails on text, and so no guard is needed."""

from frametree.export.dialects.standard import Dialect
from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.wording import time_text
from frametree.model.split import Test


class Strict(Dialect):
    """A cast would parse text, perhaps in another way than training. So an operator comes first."""

    def _holds_text(self, column: Feature) -> None:
        return None

    def _typed_double(self, value: str) -> str:
        return self.to_double(f"+{value}")

    def _date(self, value: str) -> str:
        return super()._date(f"{value} + INTERVAL '0 days'")

    def comparison(self, test: Test, operator: str, null_is_false: bool = False) -> str:
        """Set a date against the start of the next day, which needs no cast from a datetime."""
        column = test.column
        if not (column.is_temporal and column.dates):
            return super().comparison(test, operator, null_is_false)
        next_day = time_text(column, int(test.cut) + NANOSECONDS["day"])
        return f"{self.value(column)} {'<' if operator == '<=' else '>='} DATE '{next_day}'"
