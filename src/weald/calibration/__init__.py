"""Calibration on validation rows: conformal intervals and sets, quantiles, and temperature scaling."""
