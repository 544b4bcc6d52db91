"""Rollout collection and the training loop."""
