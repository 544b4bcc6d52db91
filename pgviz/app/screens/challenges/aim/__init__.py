"""The screen and panels of an `AimLevel`."""
