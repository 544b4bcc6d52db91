"""Behavioural cloning: supervised learning on a teacher's episodes. Compare `methods/reinforce.py`.

    L = −(1/T) Σ_t 1 · ln π(a_t | s_t)

This is REINFORCE's loss with every weight w_t = 1, averaged over the T steps: cross-entropy, with
the teacher's action as the label. It uses no reward, so it cannot tell good moves from bad ones.
"""

from torch import nn

from pgviz.learning.episodes import Episodes
from pgviz.learning.optimizer import Optimizer


def imitate_teacher(policy: nn.Module, optimizer: Optimizer, episodes: Episodes) -> float:
    """Take one gradient step on the teacher's `episodes`, and return the loss before the step."""
    distribution = policy(episodes.observations)  # such as Categorical(logits=network(s))
    log_probs = distribution.log_prob(episodes.actions)  # ln π(a_t | s_t)
    loss = -log_probs.mean()  # REINFORCE has -(weights * log_probs)

    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
