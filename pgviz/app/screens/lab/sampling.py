"""The scheduling of the trainer jobs that sample the lab's gradient estimates."""

from collections import deque
from functools import partial

import numpy as np

from pgviz.analysis.estimator import BiasScan, Estimator, compute_chunk_size
from pgviz.analysis.lambda_sweep import LAMBDAS, SAMPLED_LAMBDAS, LambdaSweep
from pgviz.app.screens.lab.scene import FallingEstimates
from pgviz.app.workers import JobSlot
from pgviz.records import Array, PolicySnapshot
from pgviz.training import jobs

MAX_EXACT_ESTIMATES, MAX_NETWORK_ESTIMATES = 200_000, 1000
DOUBLING_SECONDS = 0.3
FALL_SECONDS = 0.45
MAX_ANIMATED_ESTIMATES = 5000
"""The estimate count at which animation stops, because one more estimate has no visible effect."""
MAX_SWEEP_JOB_BATCHES, MAX_SWEEP_JOB_STEPS = 16, 25_600
"""The limits on one job of a λ sweep, which bound the latency of a change of settings."""


class Sampler:
    """A source of gradient estimates, added to the histogram at an exponentially increasing rate."""

    def __init__(
        self,
        estimator: Estimator,
        job_slot: JobSlot,
        scan: BiasScan | None,
        sweep: LambdaSweep | None,
    ) -> None:
        self.estimator = estimator
        self.scan = scan
        self.sweep = sweep
        self._is_sweep_next = True
        self.first_chunk_std = 0.0
        """The standard deviation of the first chunk of estimates, set before the chunk is displayed."""
        self._job_slot = job_slot
        self._is_scan_done = False
        max_count = MAX_EXACT_ESTIMATES if self.estimator.exact else MAX_NETWORK_ESTIMATES
        # Expensive estimates have a smaller `chunk_size`, and therefore a lower maximum count.
        self._max_estimate_count = min(max_count, 200 * self.estimator.chunk_size + 100)
        self._buffer = np.zeros((0, 2))
        self._falling: deque[tuple[float, float]] = deque(maxlen=120)
        self._clock = 0.0

    @property
    def falling_estimates(self) -> FallingEstimates:
        falling = (
            (value, (self._clock - start_time) / FALL_SECONDS)
            for value, start_time in self._falling
        )
        return tuple((value, progress) for value, progress in falling if progress < 1)

    @property
    def is_finished(self) -> bool:
        return (
            self.estimator.values.count >= self._max_estimate_count
            and self.estimator.diagnostics is not None
            and self._is_scan_done
            and (self.sweep is None or self.sweep.is_complete)
        )

    def advance_time(self, seconds: float, should_scan: bool) -> None:
        estimator = self.estimator
        self._is_scan_done = not (should_scan and self.scan and not self.scan.is_complete)
        if estimator.chunk_count:
            self._clock += seconds
        doubling_count = min(2 + self._clock / DOUBLING_SECONDS, 30)
        due_count = int(min(2**doubling_count, self._max_estimate_count)) - estimator.values.count
        if len(released_estimates := self._buffer[: max(due_count, 0)]):
            self._buffer = self._buffer[len(released_estimates) :]
            estimator.add_measurements(released_estimates)
            if estimator.values.count < MAX_ANIMATED_ESTIMATES:
                self._falling.extend(
                    (value, self._clock) for value in released_estimates[:4, 0].tolist()
                )
        if self._job_slot.is_free:
            self._submit_next_job()

    def _submit_next_job(self) -> None:
        estimator, scan, buffered_count = self.estimator, self.scan, len(self._buffer)
        needs_estimates = (
            estimator.values.count + buffered_count < self._max_estimate_count
            and buffered_count < estimator.chunk_size
        )
        sweep = self.sweep
        if estimator.is_reference_missing:
            function, arguments = estimator.get_reference_job()
            self._job_slot.submit(estimator.set_reference, function, *arguments)
        elif estimator.chunk_count and not estimator.diagnostics:
            self._job_slot.submit(
                estimator.set_diagnostics, jobs.diagnose_policy, estimator.policy_snapshot
            )
        elif sweep and not sweep.is_complete and (self._is_sweep_next or not needs_estimates):
            self._submit_sweep_job(sweep)
        elif needs_estimates:
            self._is_sweep_next = True
            sample_count = (
                estimator.chunk_size if estimator.chunk_count else max(estimator.chunk_size, 8)
            )
            self._job_slot.submit(
                self._buffer_estimates,
                jobs.sample_gradients,
                estimator.policy_snapshot,
                sample_count,
                estimator.chunk_count,
            )
        elif scan and not self._is_scan_done:
            sample_count = max(
                1,
                compute_chunk_size(PolicySnapshot(estimator.policy_snapshot.settings, p=0.5)) // 4,
            )
            store_result = partial(scan.add_round, sample_count)
            self._job_slot.submit(
                store_result,
                jobs.scan_gradients,
                estimator.policy_snapshot,
                scan.probabilities,
                sample_count,
                scan.round_count,
            )

    def _submit_sweep_job(self, sweep: LambdaSweep) -> None:
        snapshot = self.estimator.policy_snapshot
        if not sweep.solution:
            self._job_slot.submit(sweep.set_solution, jobs.solve_policy, snapshot, LAMBDAS)
            return
        max_batch_steps = snapshot.settings.batch * snapshot.settings.effective_max_steps
        batch_count = min(max(MAX_SWEEP_JOB_STEPS // max_batch_steps, 1), MAX_SWEEP_JOB_BATCHES)
        self._is_sweep_next = False
        self._job_slot.submit(
            partial(sweep.add_batches, batch_count),
            jobs.sum_lambda_gradients,
            snapshot,
            SAMPLED_LAMBDAS,
            batch_count,
            sweep.batch_count,
        )

    def _buffer_estimates(self, gradients: Array) -> None:
        measurements = self.estimator.measure_gradients(gradients)
        self.first_chunk_std = self.first_chunk_std or float(measurements[:, 0].std())
        self._buffer = np.vstack([self._buffer, measurements])
