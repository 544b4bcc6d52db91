"""Time to solve Gymnasium environments with PPO's defaults, compared with Stable-Baselines3.

`WORLDS="Taxi-v4 Hopper-v5"` selects environments. Both libraries run in `.venv-peers`,
which has Box2D and MuJoCo.
"""

import math
import os
from statistics import geometric_mean, median

from benchmarks.harness import SEEDS, print_row, run_pgviz
from benchmarks.peers import PEER_PYTHON, run_peer_script

GOALS = {
    "InvertedPendulum-v5": 950,
    "MountainCar-v0": -120,
    "LunarLander-v3": 200,
    "Acrobot-v1": -100,
    "Hopper-v5": 1000,
    "FrozenLake-v1": 0.65,
    "CliffWalking-v1": -20,
    "Taxi-v4": 5,
}
"""Goal scores of the environments that the defaults were tuned on, with seeds below 100."""
HELD_OUT_GOALS = {
    "CartPole-v1": 475,
    "FrozenLake8x8-v1": 0.5,
    "InvertedDoublePendulum-v5": 9100,
    "Reacher-v5": -6,
}
"""Goal scores of the environments that were not used for tuning."""
PEER_TIMEOUT_SECONDS = 150
"""The time limit of a peer run. A timeout counts as solved at the limit, in the peer's favour."""
MAX_UPDATES = 1500


def measure_solve_time(env: str, goal: float, seed: int) -> float:
    flags = "--env", env, "--method", "ppo", "--goal", goal, "--seed", seed
    report = run_pgviz(
        "train", *flags, "--until-solved", "--updates", MAX_UPDATES, python=PEER_PYTHON
    )
    return report["train_seconds"] if report["runs"][0]["solved"] else math.inf


def compare_envs(goals: dict[str, float]) -> list[float]:
    """Print and return the speedup over Stable-Baselines3 for each environment in `goals`."""
    ratios = []
    for env, goal in goals.items():
        if env not in os.environ.get("WORLDS", env).split():
            continue
        pgviz_seconds, peer_seconds = [], []
        for seed in SEEDS[:5]:  # interleaved, because CPU speed drifts
            pgviz_seconds.append(measure_solve_time(env, goal, seed))
            peer_seconds.append(
                run_peer_script("sb3_envs", env, goal, PEER_TIMEOUT_SECONDS, seed)[0]
            )
        ratios.append(min(median(peer_seconds), PEER_TIMEOUT_SECONDS) / median(pgviz_seconds))
        formatted_timings = (
            " ".join(f"{seconds:.1f}" for seconds in timings)
            for timings in (pgviz_seconds, peer_seconds)
        )
        measured = f"{ratios[-1]:.1f}× ({' s, against '.join(formatted_timings)} s)"
        print_row(f"{env} to {goal:g}, against Stable-Baselines3", measured, "2×", ratios[-1] >= 2)
    return ratios


def measure_tuning_envs() -> None:
    ratios = compare_envs(GOALS)
    mean_ratio = geometric_mean(ratios) if all(ratios) else 0
    print_row(f"Geometric mean of {len(ratios)}", f"{mean_ratio:.1f}×", "6×", mean_ratio >= 6)


def measure_held_out_envs() -> None:
    compare_envs(HELD_OUT_GOALS)
