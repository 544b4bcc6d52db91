"""Panels, layouts and world views that draw immutable `Scene` objects on a `Canvas`."""
