"""The torch-free results of the lab's jobs on a fixed policy."""

from dataclasses import dataclass

import numpy as np

from pgviz.records import Array

MIN_GRADIENT_NORM = 1e-9
"""The norm below which a gradient is rounding error, so that relative errors are undefined."""


@dataclass(frozen=True, eq=False)
class ExactSolution:
    """The exact gradient of a policy in a finite MDP, and the exact bias of the method's estimate."""

    gradient: Array
    """The mean of the Monte Carlo estimate over θ. It is ∇J only if γ = 1 or `gamma_t` is on."""
    biases: Array | None
    """‖mean estimate − `gradient`‖ without normalization, at each requested λ. None if the
    method's mean is unknown.
    """
    truncation_probability: float

    @property
    def gradient_norm(self) -> float:
        return float(np.linalg.norm(self.gradient))

    @property
    def is_gradient_zero(self) -> bool:
        return self.gradient_norm < MIN_GRADIENT_NORM


@dataclass(frozen=True)
class PolicyDiagnostics:
    """The training progress of a policy and its critic, averaged over the steps of its episodes."""

    entropy: float
    """The policy's entropy in nats."""
    critic_error: float | None
    """The root mean squared error of V(s), or None if no critic is used. The target is the true
    value in a world with `make_mdp`, and otherwise the sampled return.
    """
