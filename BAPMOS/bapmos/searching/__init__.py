"""Searching for the training settings that suit a site, on one machine or several."""
