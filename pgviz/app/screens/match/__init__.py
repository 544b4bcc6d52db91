"""A Pong match between the user and the policy. The entry point is `screen.py`."""
