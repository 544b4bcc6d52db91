"""Errors, atomic file writes, terminal output and input validation."""
