"""`Method`, the base class of algorithms, and `Log`, the return type of `Method.update`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from pgviz.learning.critic import Critic
from pgviz.learning.episodes import Episodes
from pgviz.learning.optimizer import Optimizer
from pgviz.learning.returns import Baseline
from pgviz.settings import Settings
from pgviz.settings.metadata import Knob

__all__ = ["Episodes", "Knob", "Log", "Method"]


@dataclass
class Log:
    """The per-step quantities of one update, displayed by the panels."""

    returns: Tensor
    baselines: Tensor
    weights: Tensor
    td_errors: Tensor | None = None
    ratios: Tensor | None = None
    """π_new / π_old at the time of each loss computation, shape (epochs, steps)."""


@dataclass
class Method:
    """A policy gradient algorithm. Each update uses a new instance, so state on `self` does not persist."""

    settings: Settings
    """The hyperparameters, named after their flags: `settings.gamma` is --gamma."""
    policy: nn.Module
    """A module that maps observations to a `torch.distributions` object."""
    optimizer: Optimizer
    """SGD or Adam on the policy's parameters, with `zero_grad` and `step` as in `torch.optim`."""
    baseline: Baseline
    """A callable: `baseline(episodes, returns)` returns the baseline b at each step."""
    critic: Critic
    """A network that maps observations to V(s), trained by `critic.fit`."""

    def update(self, episodes: Episodes) -> Log:
        """Update the policy from `episodes`, and return the quantities to display."""
        raise NotImplementedError("a Method subclass must define update(self, episodes)")

    # These attributes are parsed without executing the file, so the values must be literals.
    title: ClassVar[str]
    about: ClassVar[str]
    """A one-line description, shown in the method selector."""
    reads: ClassVar[tuple[str, ...]]
    """The names of the settings that `update` uses. Other method settings are hidden and rejected
    as flags.
    """
    knobs: ClassVar[Mapping[str, Knob]]
    """Additional hyperparameters by name. Each adds a control, a flag and an attribute of `settings`."""
    has_critic: ClassVar[bool]
    """Whether `update` always uses `critic`."""
    has_kl_in_loss: ClassVar[bool]
    """Whether the loss applies `settings.kl`. If False, `episodes.rewards` includes the KL penalty."""
    has_group_baseline: ClassVar[bool]
    """Whether each episode's weight is its return relative to the batch mean, as in GRPO."""
    has_natural_gradient: ClassVar[bool]
    """Whether the step follows F⁻¹g, and with --max-kl has the length that reaches that limit."""
    defaults: ClassVar[Mapping[str, Mapping[str, Any]]]
    """Overrides of the default settings: {"any": {"gamma": 0.9}, "network": {…}, "cartpole": {…}}."""
    biases: ClassVar[tuple[str, ...]]
    """The possible sources of bias in the gradient estimate, as free text. The lab measures the bias."""
    has_closed_form: ClassVar[bool]
    """Whether `training/closed_form.py` implements this method. Ignored for a user's method."""
    has_exact_std: ClassVar[bool]
    """Whether the exact standard deviation of REINFORCE's estimate applies. Ignored for a user's method."""
    formulas: ClassVar[Mapping[str, str]]
    """TeX formulas by caption, shown by the M key. Terms in <angle brackets> depend on the settings."""
