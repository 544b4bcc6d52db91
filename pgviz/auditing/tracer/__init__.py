"""Instrumentation for the script's process. Tracing must not change any value that the script computes."""
