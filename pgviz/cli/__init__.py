"""The command line, which parses flags, calls `pgviz.api` and prints the results."""
