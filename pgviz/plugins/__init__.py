"""User code loading, error location and stall detection."""
