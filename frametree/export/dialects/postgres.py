"""PostgreSQL."""

from frametree.export.dialects.standard import Dialect
from frametree.features.feature import Feature


class Postgres(Dialect):
    name = "postgres"
    is_text = "pg_typeof({})::text ~ 'text|char'"
    matches = "{} ~ {}"
    trimmed = "TRIM({}, E{})"

    def as_double(self, result: str) -> str:
        """Cast the result, since PostgreSQL would take its literals for decimals."""
        return self._to_double(result)

    def _label(self, column: Feature) -> str:
        if not column.matcher.trims and any(level.endswith(" ") for level in column.levels):
            # A cast would strip the padding of char(n), which these levels were read with.
            return self.if_present(column, f"CONCAT({self.value(column)})")
        return super()._label(column)
