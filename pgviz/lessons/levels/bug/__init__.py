"""Levels in which the player finds and replaces the faulty line of a PyTorch program."""
