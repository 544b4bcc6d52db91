"""Trace an external training script, infer the gradient estimator and report faults."""
