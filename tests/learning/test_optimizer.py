"""Tests for `pgviz.learning.optimizer`."""

import numpy as np
import torch
from numpy.testing import assert_allclose

from pgviz.learning.optimizer import apply_adam
from pgviz.records import Parameters


def test_adam_matches_torch_and_does_not_mutate_input():
    gradients = np.random.default_rng(0).normal(size=(5, 3))
    theta = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    reference = torch.optim.Adam([theta], lr=0.1)
    initial = parameters = Parameters.from_theta(np.zeros(3))
    for gradient in gradients:
        theta.grad = torch.tensor(-gradient)
        reference.step()
        parameters = apply_adam(parameters, gradient, 0.1)
    assert_allclose(parameters.theta, theta.detach())
    # Saved files store `mean_gradient` with the same sign as torch's `exp_avg`.
    assert_allclose(parameters.mean_gradient, reference.state[theta]["exp_avg"])
    assert not initial.theta.any()
    assert not initial.mean_square.any()
