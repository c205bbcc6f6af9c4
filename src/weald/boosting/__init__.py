"""Gradient boosting. `fit` is the outline, and `kernels` holds the compiled engine."""
