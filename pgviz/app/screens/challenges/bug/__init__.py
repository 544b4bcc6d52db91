"""The screen of a level in which the player fixes PyTorch programs."""
