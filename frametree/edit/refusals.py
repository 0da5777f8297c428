"""The refusal of an edit that may have been asked for by a click."""

from frametree.runtime.errors import FrametreeError


class RefusedEdit(FrametreeError):
    """Its message speaks of Python's arguments. `for_widget` says the same of the controls."""

    def __init__(self, message: str, for_widget: str = "") -> None:
        super().__init__(message)
        self.for_widget = for_widget or message
