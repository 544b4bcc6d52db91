"""A custom policy for images: `pgviz --env pong --policy my_conv_net.py:ConvNet`."""

import torch
from torch import nn


class ConvNet(nn.Module):
    def __init__(self, observation_shape, n_actions):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(observation_shape[0], 8, kernel_size=3, stride=2), nn.ReLU(), nn.Flatten()
        )
        feature_count = self.features(torch.zeros(1, *observation_shape)).shape[1]
        self.head = nn.Linear(feature_count, n_actions)

    def forward(self, images):  # (batch, channels, height, width), in the environment's units
        return self.head(self.features(images))
