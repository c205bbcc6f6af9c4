import weald


def test_the_sample_table_is_seeded_and_raw():
    table = weald.sample_table(500, seed=1)
    assert table.equals(weald.sample_table(500, seed=1))
    assert not table.equals(weald.sample_table(500, seed=2))
    assert table["sold"].is_monotonic_increasing
    assert set(table.columns[table.isna().any()]) == {"hours", "condition"}
    assert table["price"].min() > 0
    assert table["buyer"].value_counts().min() > 50
