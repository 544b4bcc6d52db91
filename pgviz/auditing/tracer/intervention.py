"""The changes that an experiment makes to a rerun of a script."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

VALUE_SHIFT = 0.5


@dataclass(frozen=True)
class Intervention:
    """A rerun in which every parameter's gradient is replaced with 0, and at most one input is shifted.

    Frozen parameters make the actions independent of the shifts, so that all reruns play the same
    episodes, in later updates too.
    """

    update_count: int
    """The number of updates after which the rerun ends."""
    last_optimizer_step_count: int | None = None
    """The number of optimizer steps after which the last update ends, to skip repeated epochs."""
    is_manual_ascent: bool | None = None
    """The direction of a script that has no optimizer, which zero gradients cannot reveal."""

    reward_steps: Collection[int] = ()
    """The numbers of the steps whose reward is shifted by `reward_shift`."""
    reward_shift: float = 0.0
    value_states: Collection[int] = ()
    """The hashes of the states whose value is raised by `VALUE_SHIFT`."""
    critic_indices: Collection[int] = ()
    """The critics' output parameters, as indices in the order of first use."""
    ratio_factors: Sequence[float] = ()
    """The factors that multiply PPO's ratio in consecutive optimizer steps, cyclically."""
