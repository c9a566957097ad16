"""The training panel, and the runs that it starts."""
