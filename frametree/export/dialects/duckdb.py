"""DuckDB."""

from frametree.export.dialects.strict import Strict
from frametree.features.feature import Feature
from frametree.text.one_value import BLANKS


class DuckDB(Strict):
    name = "duckdb"
    ignores_case = True
    guesses_types = True
    excluding = "EXCLUDE"
    double_type = "DOUBLE"
    above = "{0} > {1} AND NOT isnan({0})"
    is_text = "typeof({}) SIMILAR TO 'VARCHAR|ENUM.*'"
    matches = "regexp_matches({}, {})"

    def _stripped(self, text: str) -> str:
        return f"TRIM({text}, {' || '.join(f'chr({ord(blank)})' for blank in BLANKS)})"

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        if column.kind == "duration":
            return self.value(column), f"to_microseconds({cut // 1000})"
        if column.kind == "time":
            return f"epoch_ns({self.value(column)})", str(cut)
        name, floor = super()._time_operands(column, cut)
        if not cut % 1000:
            return name, floor
        # Nanoseconds past the cut's microsecond. epoch_ns would overflow on the year 9999.
        before = f"WHEN {name} < {floor} THEN 0"
        after = f"WHEN {name} >= {floor} + INTERVAL '1 microsecond' THEN 1000"
        return f"CASE {before} {after} ELSE nanosecond({name}) % 1000 END", str(cut % 1000)
