"""What users draw, and the geometry that turns a rough mask into a prompt for SAM."""
