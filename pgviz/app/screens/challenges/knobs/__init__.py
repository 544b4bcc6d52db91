"""The screen of a level in which the player sets hyperparameters."""
