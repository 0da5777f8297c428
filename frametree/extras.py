"""Optional dependencies, imported on first use."""

import importlib
from types import ModuleType

from frametree.errors import FrametreeError


class MissingExtra(FrametreeError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module.partition('.')[0]}, from the extra frametree[{extra}]. "
            f'Install it with pip install ".[{extra}]" in a clone of frametree.'
        ) from error
