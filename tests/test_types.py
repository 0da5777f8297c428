"""What an editor and a type checker see. `make lint` has mypy check tests/typed_use.py."""

import inspect
import typing
from typing import get_args

import jedi
import pytest
from tables import ROOT, friedman, textbook

import frametree as ft
from frametree.accessors import Cart
from frametree.export.dialects import DIALECTS, DialectName
from frametree.options import CRITERIA, DEFINITIONS, CriterionName, Options
from frametree.sklearn import CARTClassifier, CARTRegressor
from frametree.tree import AS_FITTED

OPTIONS = inspect.signature(Options).parameters
# A pipeline chooses the columns, passes the weights to `fit`, and holds its rows in memory.
NOT_FOR_ESTIMATORS = {
    "features", "exclude", "weight", "exposure", "event", "entry", "treatment", "control",
    "adjust", "groups", "task", "memory_limit", "client", "storage_options", "progress",
}  # fmt: skip


def parameters_of(function):
    return list(inspect.signature(function).parameters.values())


def keywords_of(function):
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    return [parameter for parameter in parameters_of(function) if parameter.kind == keyword_only]


def test_the_types_list_what_is_accepted():
    assert set(get_args(DialectName)) == set(DIALECTS)
    assert get_args(CriterionName) == sum(CRITERIA.values(), ())


@pytest.mark.parametrize("fit", [ft.fit, Cart.fit], ids=["fit", "accessor"])
def test_fit_has_the_names_order_types_and_defaults_of_the_options(fit):
    assert parameters_of(fit)[1:] == list(OPTIONS.values())


@pytest.mark.parametrize(
    ("estimator", "for_the_other_task"),
    [
        (CARTRegressor, {"label", "class_weight", "costs"}),
        (CARTClassifier, {"regressors", "extrapolate"}),
    ],
)
def test_an_estimator_takes_and_keeps_the_options_that_suit_it(estimator, for_the_other_task):
    names = [name for name in DEFINITIONS if name not in NOT_FOR_ESTIMATORS | for_the_other_task]
    assert parameters_of(estimator) == [OPTIONS[name] for name in names]
    values = {name: object() for name in names}
    assert estimator(**values).get_params() == values


def belongs_to_the_whole_tree(name, tree, frame):
    """Tell whether `grow` refuses any change of this option. It refuses the value in any case."""
    with pytest.raises(ft.FrametreeError) as refusal:
        tree.grow(frame, 0, **{name: object()})
    return "belongs to the whole tree" in str(refusal.value)


def test_grow_takes_the_options_that_a_branch_may_change():
    frame = friedman(20, 5)
    tree = textbook(frame)
    fixed = {"memory_limit", "client", "storage_options"}
    fixed |= {
        name for name in OPTIONS.keys() - fixed if belongs_to_the_whole_tree(name, tree, frame)
    }
    *options, last = keywords_of(ft.Tree.grow)
    assert last.name == "storage_options"
    assert [option.name for option in options] == [name for name in OPTIONS if name not in fixed]
    for option in options:
        assert option.default is AS_FITTED
        annotation = OPTIONS[option.name].annotation
        assert option.annotation in (annotation, annotation | None)  # None lifts a limit


def test_split_candidates_has_the_types_and_defaults_of_the_options():
    for option in keywords_of(ft.split_candidates):
        assert option == OPTIONS[option.name]


def test_every_method_that_takes_data_takes_storage_options():
    methods = inspect.getmembers(ft.Tree, inspect.isfunction)
    takes = {
        name: set(inspect.signature(method).parameters)
        for name, method in methods
        if name[0] != "_"
    }
    reading = {name for name in takes if takes[name] & {"data", "before", "validation", "path"}}
    assert {name for name in takes if "storage_options" in takes[name]} == reading
    assert {"plot", "to_html", "prune", "check"} < reading


def test_overloads_have_the_options_of_their_method():
    """Those of `predict` for one kind of data leave out the options that change its result."""
    for name, method in inspect.getmembers(ft.Tree, inspect.isfunction):
        overloads = typing.get_overloads(method)
        options = parameters_of(method)[2:]
        for overload in overloads:
            is_short = name == "predict" and overload is not overloads[-1]
            assert parameters_of(overload)[2:] == (options[-1:] if is_short else options)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("ft.fit", ft.fit),
        ("ft.split_candidates", ft.split_candidates),
        ("tree.predict", ft.Tree.predict),
        ("tree.grow", ft.Tree.grow),
        ("CARTClassifier", CARTClassifier),
    ],
)
def test_an_editor_shows_the_docstring_and_completes_the_keywords(name, function):
    """jedi reads the source, and so would miss whatever is built at run time."""
    lines = [
        "import frametree as ft",
        "from frametree.sklearn import CARTClassifier",
        "tree = ft.fit({}, 'y')",
        f"{name}(",
    ]
    script = jedi.Script(
        "\n".join(lines), project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
    )
    (hovered,) = script.help(len(lines), len(name))
    assert hovered.docstring(raw=True).strip() == inspect.getdoc(function)
    offered = {completion.name for completion in script.complete()}
    assert {f"{keyword.name}=" for keyword in keywords_of(function)} <= offered
    assert "_option(" not in script.get_signatures()[0].to_string()
