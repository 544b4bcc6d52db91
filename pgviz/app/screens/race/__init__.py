"""A race between two settings. The entry point is `screen.py`."""
