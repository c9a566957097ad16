"""Voxel grids, the images and masks on them, and operations that need no model."""
