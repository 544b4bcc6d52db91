"""The cross-entropy method, as a custom method.

    pgviz --env cartpole --method docs/examples/cross_entropy.py:CrossEntropy

Keep the best episodes of each batch, and imitate them. This is REINFORCE's loss with a weight of 1 for
the elite episodes and 0 for the others. For language models, it is called rejection sampling.
"""

import torch

from pgviz.learning.method import Knob, Log, Method
from pgviz.learning.returns import total_returns


class CrossEntropy(Method):
    def update(self, episodes):
        returns = total_returns(episodes, self.settings.gamma)  # the episode's return, at each step
        threshold = returns[episodes.last_steps].quantile(1 - self.settings.elite_fraction)
        weights = (returns >= threshold).to(returns.dtype)

        log_probs = self.policy(episodes.observations).log_prob(episodes.actions)
        loss = -(weights * log_probs).sum() / episodes.count

        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return Log(returns, torch.zeros_like(returns), weights)

    title = "cross-entropy"
    about = "Imitate the best episodes of each batch, and ignore the others."
    reads = ("gamma",)
    knobs = {
        "elite_fraction": Knob(
            "elite share",
            symbol="q",
            values=(0.05, 0.1, 0.2, 0.5, 1.0),
            default=0.2,
            about="The fraction of each batch's episodes that are imitated.",
        )
    }
    defaults = {"any": {"batch": 32, "gamma": 1}}
    biases = ("ranking the returns",)
    formulas = {
        "<step_in_words>.": "<step>",
        "The estimate: imitate each step whose weight is 1.": (
            r"\hat{g} = <sum> w_t\, \nabla \ln \pi(a_t \mid s_t)"
        ),
        "The weight: 1 in an elite episode.": (
            r"w_t = [\, G_0 \text{ is in the top } <elite_fraction> \text{ of the batch} \,]"
        ),
    }
