"""A seeded, procedural transrectal ultrasound, for the demo and the tests."""
