"""Splits, scores and the audit for leaks."""
