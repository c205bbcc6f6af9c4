"""Scripts that time weald beside its peers. Each takes a folder of tables that has a `catalog.json`."""
