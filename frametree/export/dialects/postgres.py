"""PostgreSQL."""

from frametree.export.dialects.strict import Strict
from frametree.features.feature import Feature


class Postgres(Strict):
    name = "postgres"
    layout = "lateral"
    above = "{0} > {1} AND {0} <> 'NaN'::float8"
    is_text = "pg_typeof({})::text ~ 'text|char'"
    matches = "{} ~ {}"
    trimmed = "TRIM({}, E{})"

    def double(self, value: float) -> str:
        """Leave off the exponent, since a literal is a decimal either way."""
        return super().double(value).removesuffix("e0")

    def as_double(self, result: str) -> str:
        """Cast the result, since PostgreSQL would take its literals for decimals."""
        return self.to_double(result)

    def _label(self, column: Feature) -> str:
        if not column.matcher.trims and any(level.endswith(" ") for level in column.levels):
            # A cast would strip the padding of char(n), which these levels were read with.
            return self.if_present(column, f"CONCAT({self.value(column)})")
        return super()._label(column)
