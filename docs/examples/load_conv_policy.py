"""Load the `--export` file of a `--network conv` run into plain torch layers."""

import torch
from torch import nn


def load_conv_policy(path, activation=nn.Tanh):
    """Return `encoder` and `head`, where `head(encoder(images))` gives logits or means."""
    state = torch.load(path, weights_only=True)
    scaling, *weights = (tensor for name, tensor in state.items() if name.endswith("weight"))
    encoder, head = [nn.Conv2d(len(scaling), len(scaling), kernel_size=1)], []
    for weight in weights:
        output_count, input_count, *kernel = weight.shape
        if kernel:
            stride = [size // 2 for size in kernel]
            encoder += [nn.Conv2d(input_count, output_count, kernel, stride, padding=1), nn.ReLU()]
        else:
            head += [activation(), nn.Linear(input_count, output_count)]
    encoder, head = nn.Sequential(*encoder, nn.Flatten()), nn.Sequential(*head[1:])
    nn.Sequential(*encoder, *head).load_state_dict(state)
    return encoder, head
