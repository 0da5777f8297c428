"""Every public member has a whole numpydoc docstring, and a place in the reference."""

import doctest
import inspect
import re

import pytest
from tables import ROOT

import frametree as ft
from frametree.accessors import Cart
from frametree.notebook.widget import Explorer
from frametree.options import Options
from frametree.sklearn import CARTClassifier, CARTRegressor

ESTIMATORS = CARTRegressor, CARTClassifier
BUILT_BY_THE_LIBRARY = ft.Tree, Cart, Explorer  # so their constructors are not documented
GROUPED_BY_QUESTION = {"fit", "Cart.fit", "Tree.grow", "CARTRegressor", "CARTClassifier"}


def members_of(cls):
    """Return the public methods and properties that this package defines, by name.

    scikit-learn adds a method such as `set_fit_request` to each estimator.
    """
    members = {}
    for base in cls.__mro__:
        if base.__module__.startswith("frametree"):
            for name, member in vars(base).items():
                is_code = inspect.isroutine(member) or isinstance(member, property)
                if is_code and not name.startswith("_") and not name.endswith("_request"):
                    members[f"{cls.__name__}.{name}"] = getattr(cls, name)
    return members


PUBLIC = {name: getattr(ft, name) for name in ft.__all__}
for cls in (*BUILT_BY_THE_LIBRARY, *ESTIMATORS):
    PUBLIC |= {cls.__name__: cls} | members_of(cls)


def sections_of(member):
    """Return the text under each heading of a docstring. What comes before them is under ""."""
    summary, *rest = re.split(r"^(\S.*)\n-{3,}\n", inspect.getdoc(member), flags=re.MULTILINE)
    return {"": summary} | dict(zip(rest[::2], rest[1::2], strict=True))


def entries_of(text):
    """Return the name and the type of each entry in a section. An entry may have several names."""
    entries = []
    for heading, description in re.findall(r"^(\S.*)\n?( +\S)?", text, re.MULTILINE):
        assert description, heading
        names, _, written_type = heading.partition(" : ")
        entries += [(name.lstrip("*"), written_type) for name in names.split(", ")]
    return entries


def documented_parameters(member):
    """`fit` continues its Parameters under headings that are questions."""
    return [
        entry
        for heading, text in sections_of(member).items()
        if heading == "Parameters" or heading.endswith("?")
        for entry in entries_of(text)
    ]


def parameters_of(member):
    if isinstance(member, property) or member in (*BUILT_BY_THE_LIBRARY, ft.FrametreeError):
        return {}
    parameters = inspect.signature(member).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


def test_the_members_are_found():
    expected = {"fit", "Tree.nodes", "Tree.from_arrow", "Cart.fit", "CARTRegressor.apply"}
    assert expected | {"Explorer.code", "CARTClassifier.feature_importances_"} <= set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_a_summary_a_result_and_an_example(name):
    member = PUBLIC[name]
    sections = sections_of(member)
    assert re.match(r"[A-Z].*\.\n\n", sections[""])
    assert ">>> " in sections["Examples"]
    if not inspect.isclass(member):
        function = member.fget if isinstance(member, property) else member
        if inspect.signature(function).return_annotation is not None:
            assert len(entries_of(sections["Returns"])) >= 1


@pytest.mark.parametrize("name", PUBLIC)
def test_the_documented_parameters_and_defaults_are_those_of_the_signature(name):
    parameters = parameters_of(PUBLIC[name])
    documented = documented_parameters(PUBLIC[name])
    names = [parameter_name for parameter_name, _ in documented]
    assert sorted(names) == sorted(parameters)
    if name not in GROUPED_BY_QUESTION:
        assert names == list(parameters)
    for parameter_name, written_type in documented:
        default = parameters[parameter_name].default
        if ", default " in written_type:
            assert written_type.partition(", default ")[2] == repr(default).replace("'", '"')
        else:
            assert written_type.endswith("optional") == (default is not inspect.Parameter.empty)


def test_fit_states_every_default_that_is_not_none():
    for name, written_type in documented_parameters(ft.fit)[2:]:
        assert (", default " in written_type) == (getattr(Options, name) is not None), name


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_estimator_documents_its_fitted_attributes(estimator):
    frame = ft.read_text(ROOT / "examples" / "customers.csv")[:50]
    fitted = estimator(prune=None).fit(frame.select("contract"), frame["churned"] == "yes")
    attributes = {name for name in dir(fitted) if re.fullmatch("[a-z].*_", name)}
    assert {name for name, _ in entries_of(sections_of(estimator)["Attributes"])} == attributes


@pytest.mark.parametrize("name", PUBLIC)
def test_an_example_needs_no_other_names_and_no_files(name, tmp_path, monkeypatch):
    """`--doctest-modules` lends an example its module's names, which a user does not have."""
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
    assert list(tmp_path.iterdir()) == []


def test_the_docstring_of_tree_lists_its_members():
    listed = re.findall(r"`(\w+)`", sections_of(ft.Tree)[""].partition("by task")[2])
    assert sorted(f"Tree.{name}" for name in listed) == sorted(members_of(ft.Tree))


def test_the_reference_has_every_member_once_and_links_to_its_source():
    folder = ROOT / "docs" / "reference"
    text = "\n".join(page.read_text("utf-8") for page in folder.glob("*.md"))
    entries = re.findall(r"^See the docstring of \[`frametree\.(.+)`\]\((.+)\)\.$", text, re.M)
    names = [re.sub(r"^([a-z]+\.)+", "", name) for name, _ in entries]  # less any module
    assert sorted(names) == sorted(PUBLIC)
    for name, (_, file) in zip(names, entries, strict=True):
        definition = rf"(def|class) {name.rpartition('.')[2]}\b"
        assert re.search(definition, (folder / file).read_text("utf-8")), name
