"""The histogram engine: binning, histograms, split search, leaf-wise growth, losses and the loop over stages."""
