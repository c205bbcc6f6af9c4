"""How trees are stored, and how rows travel through them."""
