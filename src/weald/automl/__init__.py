"""`Auto`: fits several candidate models and blends them."""
