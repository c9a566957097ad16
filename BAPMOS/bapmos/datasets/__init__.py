"""Folders of contoured cases: finding, checking, naming, splitting and adding to them."""
