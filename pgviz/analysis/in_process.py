"""Call the trainer in the current process, until a run or a set of samples is complete.

torch is imported lazily, so that a sweep's parent process never loads it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from pgviz.analysis.estimator import Estimator
from pgviz.records import PolicySnapshot
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.training import jobs


def train_run(
    run: Run,
    count_next_updates: Callable[[], int],
    on_progress: Callable[[int], object],
    job_seconds: float = 0.25,
    job_context: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Train `run` while `run.can_continue` is true and `count_next_updates()` is positive.

    Each job runs inside `job_context()`, for at most `count_next_updates()` updates and about
    `job_seconds`. `on_progress` then receives the number of updates completed.
    Results do not depend on how the updates are divided into jobs.
    """
    while run.can_continue and (update_count := count_next_updates()) > 0:
        with job_context():
            progress = jobs.run_training_job(run.make_job(update_count, job_seconds))
        run.apply_progress(progress)
        on_progress(len(progress.update_metrics))


def sample_estimates(settings: Settings, sample_count: int) -> Estimator:
    """Return the statistics of `sample_count` gradient estimates at the initial policy."""
    return sample_policy_estimates(PolicySnapshot(settings, p=settings.start_p), sample_count)


def sample_policy_estimates(
    snapshot: PolicySnapshot, sample_count: int, on_progress: Callable[[int], object] = int
) -> Estimator:
    """Return the statistics of `sample_count` gradient estimates at the policy of `snapshot`."""
    estimator = Estimator(snapshot, jobs.load_world(snapshot.settings))
    if estimator.is_reference_missing:
        function, arguments = estimator.get_reference_job()
        estimator.set_reference(function(*arguments))
    estimator.set_diagnostics(jobs.diagnose_policy(snapshot))
    while chunk_size := min(estimator.chunk_size, sample_count - estimator.values.count):
        gradients = jobs.sample_gradients(
            estimator.policy_snapshot, chunk_size, estimator.chunk_count
        )
        estimator.add_measurements(estimator.measure_gradients(gradients))
        on_progress(chunk_size)
    return estimator
