"""The first paper's comparisons, on any dataset."""
