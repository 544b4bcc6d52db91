"""`Finding`, and the codes of an audit's faults and warnings."""

from dataclasses import dataclass
from typing import Literal

from pgviz.plugins.user_errors import SourceLocation

FAULT_CODES = (
    "double-softmax",
    "action-not-detached",
    "broadcast",
    "no-update",
    "stale-observation",
    "not-sampled",
    "steps-dropped",
    "reward-ignored",
    "no-log",
    "across-episodes",
    "returns-order",
    "sign",
    "wrong-clip",
    "wrong-bootstrap",
    "baseline-added",
    "stale-old-policy",
    "baseline-not-detached",
    "stale-gradient",
)
"""Fault codes in reporting order. Each fault can cause the symptoms of later faults."""
WARNING_CODES = (
    "untrained-parameters",
    "critic-untrained",
    "squashed-logits",
    "unscaled-observations",
    "no-reward-signal",
    "gamma-too-low",
    "lr-too-high",
    "lr-too-low",
    "entropy-penalty",
)
"""The codes of settings with which a correct update is unlikely to learn."""
FIXES = {
    "broadcast": "Multiply each log-probability by its own return, and only then sum them.",
    "no-log": "Use `log_prob(action)`, or the logarithm of its probability.",
    "across-episodes": "Reset the sum to 0 at each episode's end, and clear the rewards after each update.",
    "returns-order": "Iterate over the rewards from last to first with `G = r + gamma * G`, "
    "and store each G at its own step.",
    "sign": "An optimizer descends, so the loss needs a minus sign: `-log_prob * weight`.",
    "wrong-clip": "Maximize `torch.min(ratio * advantage, ratio.clamp(1 - eps, 1 + eps) * advantage)`.",
    "wrong-bootstrap": "Subtract the value of the step's own state from its return, or from "
    "`reward + gamma * V(next_state)`.",
    "baseline-added": "Subtract it: `returns - baseline`.",
    "stale-old-policy": "Divide by the probability that the current policy gave each action when it "
    "acted: `ratio = (log_prob - old_log_prob).exp()`. Synchronize any copy before each rollout.",
}
"""The fixes of the faults that more than one check can find."""


@dataclass(frozen=True)
class Finding:
    """A fault, a warning or a note about a script."""

    code: str
    location: SourceLocation | None
    evidence: str
    fix: str = ""

    @property
    def severity(self) -> Literal["fault", "warning", "note"]:
        if self.code in FAULT_CODES:
            return "fault"
        return "warning" if self.code in WARNING_CODES else "note"

    @property
    def message(self) -> str:
        return f"{self.evidence} {self.fix}".strip()
