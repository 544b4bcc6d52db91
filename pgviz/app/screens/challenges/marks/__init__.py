"""The screen and panels of a `MarksLevel`."""
