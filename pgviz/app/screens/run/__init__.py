"""The main screen, which displays the user's run. The entry point is `screen.py`."""
