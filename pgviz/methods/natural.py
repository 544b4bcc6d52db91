"""The natural policy gradient (Kakade, 2001), and TRPO's step (Schulman and others, 2015).

REINFORCE's estimate g is the steepest direction for a small change in θ. The natural gradient F⁻¹g is
the steepest for a small change in the *policy*. F, the Fisher information, measures that change:

    KL(π_θ ‖ π_{θ+s}) ≈ ½ sᵀ F s

As a softmax policy nears determinism, g and F both vanish, but F⁻¹g does not.
With --max-kl δ, the learning rate is not used: the step along F⁻¹g has the length that gives KL = δ.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Distribution, kl_divergence
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from pgviz.learning.method import Episodes, Knob, Log, Method
from pgviz.learning.returns import rescaled, returns_to_go

STEP_FRACTIONS = [0.8**index for index in range(20)]
"""The fractions of the full step that TRPO's line search tries, in order."""


def solve_conjugate_gradient(multiply: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Return x with A x ≈ `target`, after at most 10 calls of `multiply(v)`, which returns A v."""
    x, residual, direction = torch.zeros_like(target), target, target
    for _ in range(10):
        squared_norm = residual @ residual
        if squared_norm <= 1e-10 * (target @ target):
            break
        product = multiply(direction)
        if (curvature := direction @ product) <= 0:  # rounding error, as A is positive definite
            break
        x = x + squared_norm / curvature * direction
        residual = residual - squared_norm / curvature * product
        direction = residual + (residual @ residual / squared_norm) * direction
    return x


class Natural(Method):
    def update(self, episodes: Episodes) -> Log:
        """Update the policy from N `episodes`. Each tensor has one entry per step of each episode."""
        settings, policy = self.settings, self.policy
        parameters = [parameter for parameter in policy.parameters() if parameter.requires_grad]

        returns = returns_to_go(episodes, settings.gamma)
        baselines = self.baseline(episodes, returns)
        weights = rescaled(returns - baselines, episodes, settings)
        with torch.no_grad():
            old_distribution = policy(episodes.observations)
            old_log_probs = old_distribution.log_prob(episodes.actions)

        def compute_objective(distribution: Distribution) -> Tensor:
            """Return Σ ρ w / N, with ρ = π / π_old. At π_old, its gradient is REINFORCE's g."""
            ratios = (distribution.log_prob(episodes.actions) - old_log_probs).exp()
            bonus = settings.entropy * distribution.entropy().sum() if settings.entropy > 0 else 0
            return ((ratios * weights).sum() + bonus) / episodes.count

        def compute_kl(distribution: Distribution) -> Tensor:
            return kl_divergence(old_distribution, distribution).mean()

        def compute_gradient(value: Tensor, create_graph: bool = False) -> Tensor:
            parts = torch.autograd.grad(
                value, parameters, None, True, create_graph, materialize_grads=True
            )
            return torch.cat([part.flatten() for part in parts])

        # F is the Hessian of the KL, so F v is the gradient of ∇KL · v. F itself is never built.
        distribution = policy(episodes.observations)
        objective = compute_objective(distribution)
        gradient = compute_gradient(objective)
        kl_gradient = compute_gradient(compute_kl(distribution), create_graph=True)
        damping = settings.damping  # type: ignore[attr-defined]  # declared in `knobs`
        direction = solve_conjugate_gradient(
            lambda v: compute_gradient(kl_gradient @ v) + damping * v, gradient
        )

        if settings.max_kl == "off":  # θ ← θ + α F⁻¹g
            self.optimizer.zero_grad()
            (-direction @ parameters_to_vector(parameters)).backward()  # sets .grad to −F⁻¹g
            self.optimizer.step()
        elif (curvature := direction @ compute_gradient(kl_gradient @ direction)) > 0:
            step = (2 * settings.max_kl / curvature).sqrt() * direction  # TRPO: ½ sᵀ F s = δ
            # The quadratic is an approximation, so shorten the step until it is safe and helps.
            with torch.no_grad():
                theta = parameters_to_vector(parameters)
                for fraction in (*STEP_FRACTIONS, 0):
                    vector_to_parameters(theta + fraction * step, parameters)
                    trial = policy(episodes.observations)
                    is_safe = compute_kl(trial) <= settings.max_kl
                    if is_safe and compute_objective(trial) > objective:
                        break

        if settings.baseline == "value":
            self.critic.fit(episodes, returns)
        return Log(returns, baselines, weights)

    # Metadata for the GUI and the command line. A custom method can keep these values.
    title = "natural gradient"
    about = "REINFORCE's estimate, stretched along the directions that barely change the policy."
    reads = ("gamma", "baseline", "normalize", "gamma_t", "entropy")
    has_natural_gradient = True
    knobs = {
        "damping": Knob(
            "damping d",
            symbol="d",
            values=(1e-6, 1e-4, 0.001, 0.01, 0.1, 1.0, 10.0),
            default=0.01,
            about="Added to F's diagonal. The larger it is, the more this is a small plain step.",
        )
    }
    biases = ("the inverse of F", "normalizing", "discounting", "entropy")
    defaults = {
        "any": {"optimizer": "sgd", "std_lr_scale": 1},
        "corridor": {"lr": 0.0005},
        "bandit": {"lr": 0.02},
        "bandit3": {"damping": 1e-6},
        "cartpole": {"lr": 0.002},
        "pendulum": {"batch": 32, "gamma": 0.9, "normalize": "batch", "max_kl": 0.02},
    }
    formulas = {
        "<step_in_words>.": "<step>",
        "The natural gradient: the plain one, divided by how far each direction moves the policy.": (
            r"\hat{g} = (F + <damping>\, I)^{-1}\ "
            r"<sum> w_t\, \nabla \ln \pi(a_t \mid s_t) <entropy_gradient>"
        ),
        "The Fisher information, over this batch's states.": (
            r"F = \mathrm{E}\,[\, \nabla \ln \pi(a \mid s)\ \nabla \ln \pi(a \mid s)^\mathrm{T}\,]"
        ),
        "The weight: <weight_in_words>.": "w_t = <weight>",
    }
