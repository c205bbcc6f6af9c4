"""The training table as every learner reads it: targets, weights, splits, target encoding and ranks."""
