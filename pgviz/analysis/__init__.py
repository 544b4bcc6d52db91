"""Headless statistics, diagnosis, reports and experiments."""
