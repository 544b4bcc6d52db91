"""A small drawing and input toolkit, independent of reinforcement learning."""
