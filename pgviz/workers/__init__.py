"""A worker process and a pool of workers."""
