"""A custom policy. Run from this directory: `pgviz --env cartpole --policy my_net.py:Net`."""

from torch import nn


class Net(nn.Module):
    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_observations, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, n_actions)
        )

    def forward(self, observations):
        return self.layers(observations)  # logits; a torch.distributions object also works
