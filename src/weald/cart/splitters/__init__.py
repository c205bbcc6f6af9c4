"""The searches for a node's best split: sampled, exact and sparse. `interface` says what each provides."""
