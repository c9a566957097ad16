"""Contour organs on ultrasound with SAM and bandit-chosen prompts."""

__version__ = "0.1.0"
