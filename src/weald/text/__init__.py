"""Words as features: n-grams, their hashes, and linear models of them."""
