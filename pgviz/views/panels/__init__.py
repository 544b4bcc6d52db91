"""The panels shared by all environments."""
