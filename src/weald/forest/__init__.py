"""Random forests and extra trees. `fit` is the outline, and each of its steps has a file."""
