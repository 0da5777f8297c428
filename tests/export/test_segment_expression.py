import pytest
from tables import friedman, penguins, textbook

import frametree as ft


@pytest.mark.parametrize("leaves", [1, 6, 600])
def test_each_row_gets_the_segment_of_its_leaf(leaves):
    table = friedman(1000)
    tree = textbook(table, "y", max_leaf_nodes=leaves)
    rules = dict(tree.segments().select("node", "segment").iter_rows())
    found = table.lazy().select(tree.expr("segment")).collect()["segment"]
    assert found.to_list() == [rules[leaf] for leaf in tree.apply(table)]


def test_the_probability_of_one_class():
    tree = ft.fit(table := penguins(), "species")
    for label, expected in tree.predict_proba(table).to_dict().items():
        assert table.select(tree.expr("proba", label=label))["proba"].equals(expected)
    with pytest.raises(ft.FrametreeError, match="Emperor"):
        tree.expr("proba", label="Emperor")
    with pytest.raises(ft.FrametreeError, match="label= names"):
        tree.expr(label=label)
    with pytest.raises(ft.FrametreeError, match="regression"):
        ft.fit(table, "body_mass_g").expr("proba", label=1)
