"""The screen of `pgviz watch`, which displays a user's training script."""
