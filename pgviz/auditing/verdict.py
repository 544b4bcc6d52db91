"""`Verdict`, the result of an audit: the estimator, the findings and the exit status."""

from dataclasses import dataclass, field
from typing import Any

from pgviz.auditing.checks.health import Health
from pgviz.auditing.description import format_loss, get_recovered_settings
from pgviz.auditing.findings import Finding
from pgviz.auditing.fitting import Fit
from pgviz.auditing.traces import ExperimentResults


@dataclass(frozen=True)
class Verdict:
    """The result of an audit."""

    fit: Fit | None = None
    """The estimator that reproduces the weights, if any."""
    description: str = ""
    findings: tuple[Finding, ...] = ()
    problem: str = ""
    """The reason that the script could not be run, traced or judged."""
    has_failed: bool = False
    closest_fit: Fit | None = None
    """The nearest correct estimator, if there is no `fit`."""
    misfit: str = ""
    """A description of how the weights differ from `closest_fit`."""
    experiments: ExperimentResults = field(default_factory=ExperimentResults)
    skipped_checks: tuple[str, ...] = ()
    """The experiments that apply to the script, but could not run."""
    health: Health | None = None

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    @property
    def status(self) -> int:
        """The command's exit status."""
        return 2 if self.has_failed else 1 if self.faults else 2 if self.problem else 0

    @property
    def formula(self) -> str:
        fit = self.fit or self.closest_fit
        return format_loss(fit) if fit else ""

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def properties(self) -> dict[str, Any]:
        """The known properties of the update, keyed as in the report's `recovered` object."""
        if not self.fit:
            return self.experiments.properties
        properties = get_recovered_settings(self.fit)
        # The formula reveals the clip only if the recorded ratios reach it.
        return properties | {"clip": self.experiments.properties.get("clip", properties["clip"])}
