"""Choosing the next click: a window cut into cells, a Q-network, and its simpler rivals."""
