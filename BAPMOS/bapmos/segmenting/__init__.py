"""Segmenting one image, with or without prompts."""
