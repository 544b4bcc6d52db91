"""Speed and learning benchmarks. Timings are noisy, and comparable only within one run."""
