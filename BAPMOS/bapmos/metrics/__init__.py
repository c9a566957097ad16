"""How far contours are from a reference."""
