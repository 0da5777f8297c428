"""What a type checker and `help` see. `make lint` has mypy check tests/typed_use.py."""

import inspect
from typing import get_args

import frametree as ft
from frametree.edit.editing import _OF_THE_WHOLE_TREE
from frametree.export.dialects import DIALECTS, DialectName
from frametree.options import CRITERIA, DEFINITIONS, CriterionName
from frametree.options.branch import BranchOptions


def test_the_types_list_what_is_accepted():
    assert set(get_args(DialectName)) == set(DIALECTS)
    assert get_args(CriterionName) == sum(CRITERIA.values(), ())
    others = {*_OF_THE_WHOLE_TREE, "memory_limit", "client", "storage_options"}
    assert set(BranchOptions.__annotations__) == set(DEFINITIONS) - others


def test_every_method_that_takes_data_takes_storage_options():
    methods = inspect.getmembers(ft.Tree, inspect.isfunction)
    takes = {name: inspect.signature(method).parameters for name, method in methods}
    reading = {name for name, own in takes.items() if {"data", "validation", "path"} & set(own)}
    assert {name for name, own in takes.items() if "storage_options" in own} == reading
    assert {"plot", "to_html", "prune", "check"} < reading
