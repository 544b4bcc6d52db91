"""The variance lab. The entry point is `screen.py`."""
