"""Gradient boosting's engine: bins, histograms, leaf-wise growth, losses and the loop over stages."""
