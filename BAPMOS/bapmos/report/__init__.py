"""The self-contained HTML report of a training or a search."""
