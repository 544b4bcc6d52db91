"""Levels in which the player sets hyperparameters, and many runs train with them."""
