"""Pictures of contours and their errors."""
