"""Manual control in the agent's place. The entry point is `screen.py`."""
