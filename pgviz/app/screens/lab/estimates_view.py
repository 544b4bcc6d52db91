"""The state of the lab's gradient estimates: the current sampler, a pinned one, and the best λs."""

from collections.abc import Collection

from pgviz.analysis.estimator import BiasScan, Estimator
from pgviz.analysis.lambda_sweep import LambdaSweep
from pgviz.app.metrics import Metrics
from pgviz.app.screens.lab.sampling import Sampler
from pgviz.app.screens.lab.scene import (
    EstimatesScene,
    LambdaScene,
    get_estimator_snapshot,
    get_scan_snapshot,
)
from pgviz.app.seeker import RunPosition
from pgviz.app.workers import JobSlot
from pgviz.records import PolicySnapshot
from pgviz.settings import Trait, select_settings
from pgviz.worlds.world import World

GRADIENT_SETTINGS = {
    "probs",
    *select_settings(Trait.TRUE_GRADIENT | Trait.TASK | Trait.REWARD_SHAPING),
}
DIAGNOSTIC_SETTINGS = {*GRADIENT_SETTINGS, "p", "method", "credit"}
SWEEP_INDEPENDENT_SETTINGS = {"gae_lambda", "normalize", *select_settings(Trait.UPDATE_STEP)}


class EstimatesView:
    def __init__(self, snapshot: PolicySnapshot, world: World, job_slot: JobSlot) -> None:
        self._world, self._job_slot = world, job_slot
        self.sampler = self._create_sampler(snapshot)
        self.pinned_sampler: Sampler | None = None
        self._best_lambdas: dict[int, float] = {}
        """The best λ at each visited update count, under the current settings."""
        self._axis_std = 0.0
        """The standard deviation that scales the histogram's x-axis. Kept stable to show variance
        reduction.
        """

    @property
    def _samplers(self) -> list[Sampler]:
        """`sampler` and `pinned_sampler`, without duplicates. An unfinished pinned sampler keeps
        sampling.
        """
        return [*dict.fromkeys(filter(None, (self.sampler, self.pinned_sampler)))]

    @property
    def is_finished(self) -> bool:
        return all(sampler.is_finished for sampler in self._samplers)

    def advance_time(self, seconds: float) -> None:
        # The job slot is shared, so the sampler with the least progress submits first.
        for sampler in sorted(self._samplers, key=lambda sampler: sampler.estimator.chunk_count):
            sampler.advance_time(seconds, should_scan=sampler is self.sampler)
        std, max_std = max(sampler.first_chunk_std for sampler in self._samplers), self._axis_std
        if std > 1.3 * max_std or (std < max_std / 30 and not self.pinned_sampler):
            self._axis_std = std or max_std
        if (sweep := self.sampler.sweep) and sweep.curves:
            self._best_lambdas[self.sampler.estimator.update_count] = sweep.curves.best_lambda

    def load_policy(self, snapshot: PolicySnapshot) -> None:
        """Start sampling a different policy, reusing no results."""
        self._job_slot.cancel()
        self.sampler, self._axis_std = self._create_sampler(snapshot), 0

    def change_settings(self, snapshot: PolicySnapshot, names: Collection[str]) -> None:
        """Start sampling `snapshot`, which differs from the current one in the settings `names`."""
        self._job_slot.cancel()
        previous, sampler = self.sampler, self._create_sampler(snapshot)
        self.sampler, changed_names = sampler, {*names}
        if "p" in changed_names:
            self._axis_std = 0
        # These results are expensive, so reuse them while they are valid.
        if changed_names == {"p"}:
            sampler.scan = previous.scan
        if not changed_names & GRADIENT_SETTINGS:
            sampler.estimator.reference_gradient = previous.estimator.reference_gradient
        was_critic_used = previous.estimator.policy_snapshot.settings.is_critic_used
        if snapshot.settings.is_critic_used == was_critic_used and not (
            changed_names & DIAGNOSTIC_SETTINGS
        ):
            sampler.estimator.diagnostics = previous.estimator.diagnostics
        if not changed_names <= SWEEP_INDEPENDENT_SETTINGS:
            self.clear_best_lambdas()
        elif changed_names:
            sampler.sweep = previous.sweep

    def clear_best_lambdas(self) -> None:
        self._best_lambdas.clear()

    def compute_metrics(self, is_first: bool) -> Metrics:
        sampler = self.pinned_sampler if is_first and self.pinned_sampler else self.sampler
        estimator, scan, diagnostics = (
            sampler.estimator,
            sampler.scan,
            sampler.estimator.diagnostics,
        )
        curves = sampler.sweep.curves if sampler.sweep else None
        return {
            "mean": estimator.values.mean,
            "spread": estimator.values.std,
            "true gradient": estimator.true_gradient,
            "wrong sign": estimator.wrong_sign_fraction,
            "crossing": scan.zero_crossing if scan else None,
            "best": scan.optimal_p if scan else None,
            "bias": estimator.relative_bias,
            "best lambda": curves.best_lambda if curves else None,
            "entropy": diagnostics.entropy if diagnostics else None,
            "critic error": diagnostics.critic_error if diagnostics else None,
        }

    def make_scene(self, position: RunPosition, is_motion_reduced: bool) -> EstimatesScene:
        sampler, pinned, sweep = self.sampler, self.pinned_sampler, self.sampler.sweep
        best_lambdas = tuple(sorted(self._best_lambdas.items()))
        return EstimatesScene(
            estimator=get_estimator_snapshot(sampler.estimator),
            pinned=get_estimator_snapshot(pinned.estimator) if pinned else None,
            scan=get_scan_snapshot(sampler.scan) if sampler.scan else None,
            max_std=self._axis_std,
            falling_estimates=() if is_motion_reduced else sampler.falling_estimates,
            position=position,
            diagnostics=sampler.estimator.diagnostics,
            sweep=LambdaScene(sweep.curves, sweep.is_gradient_zero, best_lambdas)
            if sweep
            else None,
        )

    def _create_sampler(self, snapshot: PolicySnapshot) -> Sampler:
        world, settings = self._world, snapshot.settings
        scan = BiasScan(world.make_objective(settings)) if world.is_one_parameter else None
        sweep = LambdaSweep() if world.make_mdp and settings.is_effective("gae_lambda") else None
        return Sampler(Estimator(snapshot, world), self._job_slot, scan, sweep)
