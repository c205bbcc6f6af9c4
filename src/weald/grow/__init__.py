"""Growing one tree: ranks, split searches, partition and leaves."""
