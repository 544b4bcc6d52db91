"""Levels in which the player predicts the direction of each update on the three-armed bandit."""
