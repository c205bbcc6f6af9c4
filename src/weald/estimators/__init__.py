"""scikit-learn estimators: thin adapters over the learners."""
