"""One file per method. Start with `reinforce.py`, and copy a file to write your own method."""
