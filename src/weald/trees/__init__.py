"""How trees are stored, and how they predict."""
