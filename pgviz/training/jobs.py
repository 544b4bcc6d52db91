"""The trainer's entry points for worker processes.

The window's process imports this module to submit its functions, so the modules that depend on
torch are imported lazily.
"""

from pathlib import Path
from typing import Any

from pgviz.records import Array, Batch, Job, PolicySnapshot, Progress, ReferenceScores, Update
from pgviz.settings import Settings
from pgviz.training.lab_records import ExactSolution, PolicyDiagnostics
from pgviz.training.programs.records import Fault, ProgramTrace
from pgviz.worlds.world import World
lazy from pgviz.training import (
    agent_factory,
    estimates,
    evaluation,
    exact,
    reference_scores,
    tensorboard_log,
    trainer,
)
lazy from pgviz.training.programs import checker, lake_training


def import_trainer() -> None:
    """Import torch and the trainer ahead of the first job."""
    import pgviz.training.trainer  # noqa: F401


def load_world(settings: Settings) -> World:
    """Return the world of `settings`, with the metadata that only its environment can provide."""
    return agent_factory.get_agent(settings).world


def run_training_job(job: Job) -> Progress:
    return trainer.run_training_job(job)


def sample_gradients(snapshot: PolicySnapshot, sample_count: int, draw_index: int) -> Array:
    return estimates.sample_gradients(snapshot, sample_count, draw_index)


def scan_gradients(
    snapshot: PolicySnapshot, probabilities: Array, sample_count: int, draw_index: int
) -> Array:
    return estimates.scan_gradients(snapshot, probabilities, sample_count, draw_index)


def compute_reference_gradient(snapshot: PolicySnapshot, episode_count: int) -> Array:
    return estimates.compute_reference_gradient(snapshot, episode_count)


def solve_policy(snapshot: PolicySnapshot, lambdas: Array) -> ExactSolution:
    return exact.solve_policy(snapshot, lambdas)


def sum_lambda_gradients(
    snapshot: PolicySnapshot, lambdas: Array, batch_count: int, draw_index: int
) -> tuple[Array, Array]:
    return estimates.sum_lambda_gradients(snapshot, lambdas, batch_count, draw_index)


def diagnose_policy(snapshot: PolicySnapshot) -> PolicyDiagnostics:
    return estimates.diagnose_policy(snapshot)


def evaluate_human_episode(
    snapshot: PolicySnapshot, human_batch: Batch, attempt: int
) -> tuple[Update, float]:
    return estimates.evaluate_human_episode(snapshot, human_batch, attempt)


def select_action(
    snapshot: PolicySnapshot, observation: Array, greedy: bool, draw_index: int
) -> tuple[Any, Array]:
    return evaluation.select_action(snapshot, observation, greedy, draw_index)


def record_episode(snapshot: PolicySnapshot, greedy: bool, attempt: int) -> Update:
    return evaluation.record_episode(snapshot, greedy, attempt)


def measure_reference_scores(settings: Settings) -> ReferenceScores:
    return reference_scores.measure_reference_scores(settings)


def train_program(
    source: str, settings: Settings, update_count: int, stop_index: int
) -> ProgramTrace:
    return lake_training.train_program(source, settings, update_count, stop_index)


def find_program_fault(source: str, settings: Settings) -> Fault | None:
    return checker.find_fault(source, settings.gamma, settings.lr)


def export_policy(snapshot: PolicySnapshot) -> bytes:
    return trainer.export_policy(snapshot)


def write_tensorboard_log(directory: Path, scalars: dict[str, Array]) -> None:
    tensorboard_log.write_log(directory, scalars)


def clear_user_code_caches() -> None:
    trainer.clear_user_code_caches(includes_modules=True)
