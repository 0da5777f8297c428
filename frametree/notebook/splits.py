"""Turn what was typed or ticked into the arguments of `split`, moving nothing else."""

import contextlib
from typing import Any

from frametree.edit.sample import Sample
from frametree.features.feature import Feature
from frametree.model.split import Test
from frametree.notebook.views import View, column_named, distribution
from frametree.runtime.errors import FrametreeError


def split_options(sample: Sample, node: int, action: View) -> dict[str, Any]:
    """Return the arguments for an action. One that would change nothing is refused."""
    name, at = action.get("column"), action.get("at")
    if at is None:
        return {} if name is None else {"column": name}
    assert name is not None
    model = sample.model
    options = {"column": name, "at": _typed(model.columns.get(name), at)}
    missing_left = action.get("missing_left")
    split = model.splits.get(node)
    if split and split.tests[0].column.name == name:
        shown = distribution(sample, node, name)
        if missing_left is None:
            missing_left = shown.get("missing_left")
        if _is_as_shown(shown, at) and missing_left == shown.get("missing_left"):
            raise FrametreeError("That is the split that this node already has.")
        if "levels" in shown:
            options |= _with_unlisted(
                column_named(sample, name), split.tests[0], shown["levels"], at
            )
    if missing_left is not None:
        options["missing"] = "left" if missing_left else "right"
    return options


def _is_as_shown(shown: View, at: Any) -> bool:
    if "levels" not in shown:
        return bool(str(at).strip() == shown.get("at"))
    return set(at) == {
        level for level, left in zip(shown["levels"], shown["left"], strict=True) if left
    }


def _with_unlisted(column: Feature, test: Test, shown: list[str], ticked: list[str]) -> View:
    """Return the levels to name, so that those with no tick box, and new ones, keep their sides."""
    is_named = set(test.levels)
    is_left = {level: (level in is_named) == test.match_left for level in column.levels}
    is_left |= {level: level in ticked for level in shown}
    names_left = test.match_left or column.kind == "ordered"
    at = [level for level in column.levels if is_left[level] == names_left]
    return {"at": at} if names_left else {"at": at, "side": "right"}


def _typed(column: Feature | None, at: Any) -> Any:
    """Return a cut as a number, if it was typed as one."""
    if isinstance(at, str) and not (column and column.is_temporal):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(at)
    return at
