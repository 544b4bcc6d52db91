"""Export runs as a JSON report, a CSV learning curve or TensorBoard scalars, and read a report for
replay.
"""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from pgviz.analysis.diagnosis import diagnose_run
from pgviz.analysis.estimator import Estimator
from pgviz.records import Array, Episode, Update
from pgviz.runs.changes import (
    SavedChange,
    find_ineffective_settings,
    serialize_changes,
)
from pgviz.runs.run import MAX_UPDATES, Run, Status
from pgviz.settings.model import fill_missing_saved_settings
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import escape_formula, open_csv_writer, write_atomically

MAX_EPISODE_ARRAY_SIZE = 10_000_000
"""The maximum element count of an array in a report's `episode`, to keep the report below
`MAX_REPLAY_BYTES`.
"""

MAX_REPLAY_BYTES = 500_000_000
CURVE_COLUMNS = "run", "update", "episodes", "mean_return", "p"


def make_report(members: Sequence[Run], example: tuple[Update, Episode] | None) -> dict[str, Any]:
    """Return the report of one run, or of a run group's `members`, including `example` as its `episode`."""
    first_run, update_count = members[0], max(member.update_count for member in members)
    runs = [
        (member, index, returns)
        for member in members
        for index, returns in enumerate(member.history.returns.T)
    ]
    changes = first_run.get_changes_before(update_count + 1)
    report = {
        "status": get_overall_status(members),
        "settings": first_run.initial_settings.model_dump(mode="json"),
        "changes": [
            change.model_dump() for change in serialize_changes(first_run.initial_settings, changes)
        ],
        "unread": find_ineffective_settings(first_run.initial_settings, changes),
        "updates": update_count,
        "episodes": sum(member.history.episode_count * member.run_count for member in members),
        "steps": sum(member.step_count for member in members),
        "train_seconds": sum(member.train_seconds for member in members),
        "runs": [_summarize_run(*run) for run in runs],
        "differs_from": find_first_divergence(members),
        "episode": _serialize_episode(*example) if example else None,
    }
    if compute_exact_values := first_run.world.compute_exact_values:
        report["exact"] = compute_exact_values(first_run.settings, first_run.state)
    return report


def make_training_report(members: Sequence[Run]) -> dict[str, Any]:
    """Return the report of `members`, with the typical episode of the last update as its `episode`."""
    latest = members[0].latest_update
    return make_report(members, (latest, latest.picks["typical"]) if latest else None)


def get_overall_status(members: Sequence[Run]) -> Status:
    """Return the worst status in `members`, except that "collapsed" requires every run to have collapsed."""
    severity_order: list[Status] = ["failed", "non-finite", "ok", "collapsed"]
    return min((member.status for member in members), key=severity_order.index)


def find_first_divergence(members: Sequence[Run]) -> int | None:
    """Return the smallest `divergence_update` in `members`, or None if no member diverged."""
    return min(
        (run.divergence_update for run in members if run.divergence_update is not None),
        default=None,
    )


def make_estimator_report(estimator: Estimator) -> dict[str, Any]:
    """Return the `exact` and `sampled` sections of the `pgviz gradient` report."""
    exact, stats = estimator.exact, estimator.values
    sampled_section = {
        "samples": stats.count,
        "mean": stats.mean,
        "error": stats.standard_error,
        "spread": stats.std,
        "wrong_sign": estimator.wrong_sign_fraction,
        "positive": stats.positive_count / stats.count,
        "negative": stats.negative_count / stats.count,
    }
    if exact is None:
        reference_entries = {
            "reference_length": estimator.true_gradient,
            "mean_cosine": estimator.cosines.mean,
        }
        vector_section = estimator.solution and {
            "gradient_norm": estimator.solution.gradient_norm,
            "relative_bias": estimator.relative_bias,
        }
        return {"exact": vector_section, "sampled": sampled_section | reference_entries}
    exact_section = {
        "return": exact.value,
        "gradient": exact.gradient,
        "mean": exact.mean,
        "spread": exact.std,
    }
    return {
        "exact": {**exact_section, "best_b": exact.moments.optimal_baseline},
        "sampled": sampled_section,
    }


def write_report(report: dict[str, Any], path: Path) -> None:
    write_atomically(path, json.dumps(report, allow_nan=False).encode() + b"\n")


def _summarize_run(run: Run, index: int, returns: Array) -> dict[str, Any]:
    history = run.history
    summary = {
        "seed": run.initial_settings.seed,
        "solved": bool(history.solved_at[index] >= 0),
        "returns": returns.tolist(),
        "metrics": {name: to_nullable_list(values) for name, values in history.metrics.items()},
    }
    if diagnosis := diagnose_run(run):
        summary["diagnosis"] = {
            "code": diagnosis.code,
            "since": diagnosis.first_update,
            "seen": diagnosis.symptom,
            "advice": diagnosis.advice,
        }
    if references := run.reference_scores:
        scores = {"random": references.random, "constant": references.constant}
        summary["reference_scores"] = {
            key: score.mean if score else None for key, score in scores.items()
        }
    if run.world.is_one_parameter:
        summary["p"] = run.p if index == 0 or not run.update_count else float(history.p[-1, index])
    if (probs := run.probs) is not None:
        summary["probs"] = probs[index].tolist()
    return summary


def _serialize_episode(update: Update, episode: Episode) -> dict[str, Any]:
    per_step = {
        name: column.tolist() if column.size <= MAX_EPISODE_ARRAY_SIZE else None
        for name, column in get_step_columns(episode).items()
    }
    return {"update": update.number, "terminated": episode.terminated, **per_step}


def get_step_columns(episode: Episode) -> dict[str, Array]:
    """Return the per-step arrays of a report's `episode`, by key."""
    return {
        "observations": episode.observations,
        "actions": episode.actions,
        "rewards": episode.rewards,
        "returns": episode.returns,
        "baselines": episode.baselines,
        "weights": episode.weights,
        "probability": episode.probability,
        "probability_after": episode.probability_after,
    }


def to_nullable_list(values: Array) -> list[float | None]:
    """Return `values` as a list with None for each NaN, which is null in JSON and empty in CSV."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def get_metric_header(name: str, reserved_names: Collection[str]) -> str:
    return f"info_{name}" if name in reserved_names else escape_formula(name)


def get_tensorboard_scalars(member: Run, index: int, first_update: int = 0) -> dict[str, Array]:
    """Return one run's TensorBoard scalars by tag, from `first_update` on."""
    rows = member.history.get_rows(first_update)
    scalars = {"mean_return": rows.total_scores[:, index] / rows.episode_counts}
    scalars |= {"p": rows.p[:, index]} if member.world.is_one_parameter else {}
    return scalars | {
        f"metrics/{name}": values for name, values in rows.get_named_columns(index).items()
    }


def write_curve(members: Sequence[Run], path: Path) -> None:
    names = [
        *dict.fromkeys(
            name for member in members for name in member.history.get_rows().get_named_columns(0)
        )
    ]
    with open_csv_writer(path) as writer:
        writer.writerow(
            [*CURVE_COLUMNS, *(get_metric_header(name, CURVE_COLUMNS) for name in names)]
        )
        curves = (curve for member in members for curve in _iter_curves(member, names))
        for run_index, curve in enumerate(curves):
            writer.writerows((run_index, update, *row) for update, row in enumerate(curve))


def _iter_curves(
    member: Run, metric_names: Sequence[str]
) -> Iterator[Iterable[tuple[object, ...]]]:
    """Yield the rows of each run in `member`: episode count, mean return, p and metrics per update."""
    rows = member.history.get_rows()
    for index, (returns, p) in enumerate(zip(member.history.returns.T, rows.p.T, strict=True)):
        columns = rows.get_named_columns(index)
        metrics = [to_nullable_list(columns.get(name, np.zeros(0))) for name in metric_names]
        yield zip_longest(rows.episode_counts.tolist(), returns.tolist(), p.tolist(), *metrics)


class ReplayedRun(BaseModel):
    returns: list[float] = []


class Replay(BaseModel):
    """The fields of a report that reproduce its run."""

    settings: Annotated[dict[str, Any], AfterValidator(fill_missing_saved_settings)]
    saved_changes: list[SavedChange] = Field([], alias="changes")
    unread: list[str] = []
    """The settings that had no effect in the run."""
    runs: list[ReplayedRun] = []
    updates: int | None = Field(None, ge=0, le=MAX_UPDATES)


def read_replay(path: Path) -> Replay:
    try:
        if (file_size := path.stat().st_size) > MAX_REPLAY_BYTES:
            raise BadInputError(
                f"{path} is {file_size:,} bytes; the maximum for --replay is {MAX_REPLAY_BYTES // 10**6} MB."
            )
        return Replay.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "top level"
        raise BadInputError(
            f"{path} is not a pgviz report. {location}: {first_error['msg']}."
        ) from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise BadInputError(f"{path} is not JSON ({error}). Use a file from --report.") from None
