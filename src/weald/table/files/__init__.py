"""Tables in files: formats, dialects and layout. What the text of a cell means is not decided here."""
