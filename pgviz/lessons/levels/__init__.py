"""The challenge levels: one subpackage for each kind, and the submissions of students."""
