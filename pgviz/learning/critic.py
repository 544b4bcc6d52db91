"""The critic: a learned state-value function V(s), the expected return from state s."""

import numpy as np
from torch import Tensor, nn

from pgviz.learning.episodes import Episodes
from pgviz.learning.optimizer import Optimizer, ParameterVector
from pgviz.learning.returns import compute_mean_and_std
from pgviz.records import Array, CriticState
from pgviz.utils.errors import RunError

LEARNING_RATE, EPOCHS = 0.01, 5
RESCALING_RATE = 0.2
UNDECLARED_CRITIC_MESSAGE = "self.critic requires the method to declare has_critic = True"


class Critic(nn.Module):
    """V(s) = centre + scale × network(s).

    The network is trained on standardized targets, so one learning rate suits returns of any
    magnitude.
    """

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.network, self.vector = network, ParameterVector(network)
        self.state: CriticState | None = None
        self.minibatch_count = 0

    def load_state(self, state: CriticState | None, minibatch_count: int = 0) -> None:
        """Load `state`, or disable the critic if `state` is None. `fit` is a no-op if
        `minibatch_count` is 0.
        """
        if state:
            self.vector.load_theta(state.network.theta)
        # Skip redundant assignments, because `Module.__setattr__` is slow.
        if (state, minibatch_count) != (self.state, self.minibatch_count):
            self.state, self.minibatch_count = state, minibatch_count

    def forward(self, observations: Tensor) -> Tensor:
        """Return V(s) for each of `observations`, shape (steps,)."""
        if self.state is None:
            raise RunError(UNDECLARED_CRITIC_MESSAGE)
        outputs = self.network(observations)[:, 0].double()
        return self.state.centre.item() + self.state.scale.item() * outputs

    def fit(self, episodes: Episodes, targets: Tensor) -> None:
        """Fit V(s) to `targets` with `EPOCHS` passes of Adam on the mean squared error.

        Args:
            episodes: The batch whose observations are the inputs.
            targets: The target value of each step, shape (steps,). Treated as a constant.
        """
        if self.state is None:
            raise RunError(UNDECLARED_CRITIC_MESSAGE)
        if not self.minibatch_count:
            return
        targets = targets.detach()
        centre, scale = update_target_statistics(self.state, targets.numpy(), episodes.steps.run)
        standardized = (targets.double() - centre.item()) / scale.item()

        optimizer = Optimizer(self.vector, self.state.network, "adam", LEARNING_RATE)
        for steps in episodes.minibatches(self.minibatch_count) * EPOCHS:
            errors = self.network(episodes.observations[steps])[:, 0] - standardized[steps]
            loss = errors @ errors / len(targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self.state = CriticState(optimizer.get_parameters(), centre, scale)


def update_target_statistics(
    state: CriticState, targets: Array, run_indices: Array
) -> tuple[Array, Array]:
    """Return each run's centre and scale, updated from `targets`.

    `centre` and `scale` start at the first batch's mean and standard deviation, then follow an
    exponential moving average.
    """
    mean, std = compute_mean_and_std(targets, run_indices)
    rate = RESCALING_RATE if np.any(state.network.adam_steps) else 1.0
    centre = state.centre + rate * (mean - state.centre)
    return centre, state.scale + rate * (np.maximum(std, 0.01) - state.scale)
