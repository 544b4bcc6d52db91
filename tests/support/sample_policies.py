"""Valid and invalid user-defined policies."""

import torch
from torch import distributions, nn


class Layered(nn.Module):
    """A network with buffers, dropout and an in-place layer."""

    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.layers = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.LazyLinear(8),
            nn.BatchNorm1d(8),
            nn.Dropout(0.5),
            nn.Linear(8, n_actions),
        )

    def forward(self, observations):
        return self.layers(observations)


class Linear(nn.Linear):
    pass


class Probabilities(nn.Linear):
    def forward(self, observations):
        return distributions.Categorical(super().forward(observations).softmax(-1))


class BernoulliPolicy(nn.Linear):
    def forward(self, observations):
        return distributions.Bernoulli(logits=super().forward(observations)[:, 0])


class NormalPolicy(nn.Linear):
    def forward(self, observations):
        return distributions.Normal(super().forward(observations), 0.7)


class Squashed(nn.Linear):
    def forward(self, observations):
        normal = distributions.Normal(super().forward(observations) / 10, 0.5)
        return distributions.TransformedDistribution(normal, [distributions.TanhTransform()])


class WrongWidth(nn.Module):
    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.layer = nn.Linear(n_observations + 1, n_actions)

    def forward(self, observations):
        return self.layer(observations)  # expected error location


class OneOutput(nn.Linear):
    def forward(self, observations):
        return torch.sum(super().forward(observations), 1)
