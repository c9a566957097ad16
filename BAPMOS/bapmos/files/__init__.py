"""Reading and writing images and contours."""
