"""Reading tables, typing their columns and encoding them as numbers."""
