"""Bring a model that was saved in an earlier format up to the current one."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.model.arrow_columns import matrix_of
from frametree.model.checksum import ValueBytes, type_name, value_bytes
from frametree.model.figures import FIGURES
from frametree.model.header import to_plain
from frametree.model.table import with_tree_columns
from frametree.targets.labels import rarer_class

_OVERRIDES_BEFORE_FORMAT_3 = (
    "exact_name",
    "plain_point",
    "percent_as_plain",
    "date_as_midnight",
    "trimmed_cells",
    "all_levels",
)


def migrated(version: int, nodes: pl.DataFrame, header_text: bytes) -> tuple[pl.DataFrame, bytes]:
    """Bring a model up to the current format, one step at a time."""
    if version <= 1:
        nodes, header_text = _from_format_1(nodes, header_text)
    if version <= 2:
        header_text = _from_format_2(header_text)
    if version <= 3:
        header_text = _from_format_3(header_text)
        if "curve" in nodes.columns:  # a refit gives these
            nodes = nodes.with_columns(curve_errors=None, at_risk=None)
    return nodes, header_text


def checksum_bytes(version: int) -> ValueBytes:
    """Return the function by which this format turned values into bytes for its checksum."""
    return _format_1_value_bytes if version == 1 else value_bytes


def _format_1_value_bytes(values: pa.Array) -> Iterator[bytes]:
    """Yield each value's underlying integer in decimal digits, as format 1's checksum did."""
    if pa.types.is_large_string(values.type) or pa.types.is_string(values.type):
        yield b""
        yield from value_bytes(values)
        return
    texts = [str(value).lower() for value in pl.Series(values).to_physical()]
    yield type_name(values.type).encode()
    yield np.array([len(text) for text in texts], "<i8").tobytes()
    yield "".join(texts).encode()


def _from_format_1(nodes: pl.DataFrame, header_text: bytes) -> tuple[pl.DataFrame, bytes]:
    """Move the levels and the path out of the header, and spell out the defaults of 0.1.0."""
    header = json.loads(header_text)
    options = header["options"]
    options |= {"calendar": False, "groups": None, "exposure": None}
    options["criterion"] = header["criterion"]
    header |= {"is_balanced": False, "is_edited": False, "focus": None}
    header["tuning"]["is_by_labels"] = True
    if options["shrinkage"] == "auto":
        is_smoothed = header["leaf"] == "linear" and options["prune"] in ("cv", "1se")
        options["shrinkage"] = "cv" if is_smoothed else 0.0
    header["notes"] = []
    levels = {}
    for column in (header["target"], *header["columns"]):
        column["source"] = column.pop("name")
        levels[column["source"]] = column.pop("levels")
    path = header["tuning"].pop("path")
    nodes = nodes.with_columns(**_figures(nodes, header))
    nodes = with_tree_columns(nodes, levels, None if path is None else pl.DataFrame(path))
    return nodes, json.dumps(header).encode()


def _from_format_2(header_text: bytes) -> bytes:
    """Mark the columns as legacy: names and levels match exactly, and text is read as it was."""
    header = json.loads(header_text)
    header["options"] |= {"time": None, "ids": None, "count": False}
    header["options"] |= dict.fromkeys(("max_terms", "event", "treatment", "control"))
    header["is_focus_named"] = False
    for column in (header["target"], *header["columns"]):
        choice = column.pop("choice", None)
        unit = column.pop("affix", "")
        kind = _kind_of_source(column)
        spelling = {"kind": kind, "choice": choice and choice[1], "unit": unit}
        is_spelled = kind not in ("category", "ordered") and (choice or unit)
        column |= {"spelling": spelling if is_spelled else None, "matcher": {}, "is_legacy": True}
    return json.dumps(header).encode()


def _from_format_3(header_text: bytes) -> bytes:
    """Add the overrides that keep format 3's reading of text.

    New rows keep their say in the decimal mark, and may have any unit, or months such as Jan-24.
    """
    header = json.loads(header_text)
    header["omissions"] = [[note, ""] for note in header.pop("notes")]
    header["options"] |= {"entry": None, "adjust": None}
    if header.get("settled", {}).pop("assigned", None):  # its effects allowed for every feature
        header["options"]["adjust"] = header["features"]
        header["settled"]["is_confounded"] = True
    is_older = header["target"].get("is_legacy", False)  # it was first saved in format 1 or 2
    if is_older and header["classes"]:
        header["implied_class"] = len(header["classes"]) - 1
    names = (header["options"][role] for role in ("weight", "exposure", "count"))
    header["amounts"] = [
        {"source": name, "kind": "number", "is_legacy": is_older} for name in names if name
    ]
    for column in (header["target"], *header["columns"], *header["amounts"]):
        older = _OVERRIDES_BEFORE_FORMAT_3 if column.pop("is_legacy", False) else ()
        column["overrides"] = dict.fromkeys(("own_choices", *older), True)
        kind = _kind_of_source(column)
        if kind not in ("category", "ordered"):
            spelling = column.get("spelling") or {"kind": kind}
            column["spelling"] = spelling | {"has_month_years": kind in ("datetime", "instant")}
    return json.dumps(header).encode()


def _kind_of_source(column: dict[str, Any]) -> str:
    """Return the kind of a feature's source column, which for a calendar part is a time."""
    if column.get("part"):
        return "instant" if column.get("zone") else "datetime"
    return str(column["kind"])


def _figures(nodes: pl.DataFrame, header: dict[str, Any]) -> dict[str, Any]:
    """Return the figures that follow exactly from format 1. The others are null until a refit.

    For classes, this also sets the header's focus.
    """
    options = header["options"]
    criterion = header["criterion"]
    figures: dict[str, Any] = dict.fromkeys(FIGURES)
    if options["weight"] is None:
        figures["effective_rows"] = pl.col("rows")
    if classes := header["classes"]:
        weights = matrix_of(nodes, "class_weights", len(classes)) / header["class_weights"]
        label = pl.Series(to_plain(nodes["value"])).replace_strict(classes, range(len(classes)))
        right = weights[np.arange(len(weights)), label.to_numpy()]
        figures["fitted_error"] = np.maximum(weights.sum(axis=1) - right, 0)
        focus = 1 if classes == [0, 1] else rarer_class(weights[0])
        header["focus"] = focus
        figures["observed"] = None if focus is None else weights[:, focus] / weights.sum(axis=1)
        return figures
    is_plain = not header["tuning"]["shrinkage"] and not options["monotone"]
    if is_plain:
        figures["fitted_error"] = pl.col("error")
    if header["leaf"] == "linear" or (is_plain and criterion != "absolute_error"):
        figures["observed"] = pl.col("value")
    if header["leaf"] == "constant" and criterion == "squared_error":
        figures["observed_variance"] = pl.col("error") / pl.col("weight")
    return figures
