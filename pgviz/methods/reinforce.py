"""REINFORCE (Williams, 1992; Sutton and Barto, chapter 13).

    θ ← θ + α · (1/N) Σ_episodes Σ_t w_t ∇ ln π(a_t | s_t)

θ is the policy's parameters, α the learning rate, and N the number of episodes. The update raises the
log-probability of each sampled action in proportion to its weight w_t: the return that followed the
action, minus the baseline. A negative weight lowers it.

To make a method of your own, copy this file, change it, and run `pgviz --method mine.py:Reinforce`.
"""

from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.per_step import update_after_each_step
from pgviz.learning.returns import rescaled, returns_to_go, total_returns


class Reinforce(Method):
    def update(self, episodes: Episodes) -> Log:
        """Update the policy from N `episodes`, whose steps are concatenated.

        Episodes of 2 and 3 steps give rewards, returns and weights of shape (5,), and 5 rows of
        observations and actions.
        """
        settings, policy, optimizer = self.settings, self.policy, self.optimizer

        if settings.credit == "to-go":  # credit an action only with rewards from its step on
            returns = returns_to_go(episodes, settings.gamma)  # G_t = r_t + γ G_{t+1}
        else:
            returns = total_returns(episodes, settings.gamma)  # the episode's return G_0

        if settings.update == "per-step":  # optional: one optimizer step for each time step
            return update_after_each_step(self, episodes, returns)

        # The baseline estimates the return: 0, a constant, a mean of other returns, or V(s_t).
        baselines = self.baseline(episodes, returns)
        weights = returns - baselines
        weights = rescaled(weights, episodes, settings)  # optional: normalize, multiply by γ ** t

        distribution = policy(episodes.observations)  # such as Categorical(logits=network(s))
        log_probs = distribution.log_prob(episodes.actions)  # ln π(a_t | s_t)
        # Optimizers minimize, so the loss is the negated objective.
        loss = -(weights * log_probs).sum() / episodes.count
        if settings.entropy > 0:  # optional: an entropy bonus, to encourage exploration
            loss -= settings.entropy * distribution.entropy().sum() / episodes.count

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        if settings.baseline == "value":  # fit the critic, which is the baseline V(s_t)
            self.critic.fit(episodes, returns)
        return Log(returns, baselines, weights)  # the quantities that the window plots

    # Metadata for the GUI and the command line. A custom method can keep these values.
    title = "REINFORCE"
    about = "Weights come from the returns that really followed each step."
    reads = ("gamma", "credit", "baseline", "normalize", "gamma_t", "entropy", "update")
    biases = ("normalizing", "discounting", "entropy", "per-step")
    has_closed_form = True
    has_exact_std = True
    defaults = {"pendulum": {"batch": 32, "gamma": 0.9, "normalize": "batch", "max_kl": 0.01}}
    formulas = {
        "<step_in_words>.": "<step>",
        "The estimate: each step pushes its own action's log-probability, as hard as its weight.": (
            r"\hat{g} = <sum> w_t\, \nabla \ln \pi(a_t \mid s_t) <entropy_gradient>"
        ),
        "The weight: <weight_in_words>.": "w_t = <weight>",
        "The return, and the baseline.": r"<return>, \qquad <b>",
        "The loss that torch descends: cross-entropy, with the sampled action as the label.": (
            r"L = -<sum> w_t\, \ln \pi(a_t \mid s_t) <entropy_bonus>"
        ),
    }
