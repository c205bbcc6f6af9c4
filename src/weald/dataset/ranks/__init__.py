"""Each feature's values as small integer ranks, which split searches and binning read."""
