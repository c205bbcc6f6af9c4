"""Reading and writing files. What the text of a cell means is decided in `weald.table`."""
