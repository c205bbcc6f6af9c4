"""Growing CART trees: parameters, bags, the builder and its grower, criteria, leaves and pruning."""
