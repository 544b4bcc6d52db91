"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or `DEFAULT_BENCHMARKS`."""

import os
import sys
from pkgutil import resolve_name

DEFAULT_BENCHMARKS = {
    "window": "window:measure_window",
    "frames": "frames:measure_frames",
    "actions": "actions:measure_actions",
    "gymnasium": "window:measure_gymnasium",
    "tour": "window:measure_tour",
    "throughput": "throughput:measure_throughput",
    "learning": "learning:measure_learning",
    "commands": "commands:measure_commands",
    "features": "features:measure_features",
    "peers": "peers:measure_peers",
    "pong": "pong:measure_pong",
    "sweep": "sweep:measure_sweep",
    "worlds": "gymnasium_envs:measure_tuning_envs",
    "audit": "audit:measure_accuracy",
    "audit_cost": "audit:measure_cost",
    "audit_overhead": "audit:measure_overhead",
    "grading": "grading:measure_grading",
    "levels": "challenges:measure_feedback",
    "verify": "challenges:measure_verification",
}
OPTIONAL_BENCHMARKS = {
    "swarm": "peers:measure_run_group",
    "methods": "learning:measure_methods",
    "imitation": "imitation:measure_imitation",
    "words": "learning:measure_words",
    "unseen_worlds": "gymnasium_envs:measure_held_out_envs",
    "rejax": "peers:measure_rejax",
    "before_after": "before_after:compare_checkouts",
    "soak": "endurance:run_soak_test",
    "monkey": "endurance:run_monkey_test",
    "damage": "endurance:fuzz_files",
    "mishaps": "endurance:inject_process_faults",
    "tour_seeds": "endurance:check_tour_seeds",
}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print("| Work | Measured | Goal | |\n|---|---|---|---|")
    for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
        resolve_name(f"benchmarks.{(DEFAULT_BENCHMARKS | OPTIONAL_BENCHMARKS)[name]}")()
