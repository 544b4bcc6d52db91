"""Seconds from launch of each feature, through every interface that has it, at 1× and 10× its usual size."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import PGVIZ_COMMAND, SEEDS, print_row, start_virtual_display, time_command

TRAINING = {  # label: (flags, usual size)
    "Pong updates": ("--env pong --updates {n}", 20),
    "Pong updates of self-play": ("--env pong --opponent self --updates {n}", 5),
    "Pong updates of imitation": (
        "--env pong --demonstrations script --imitate-until {n} --updates {n}",
        5,
    ),
    "convolutional updates": ("--env pong --network conv --batch 16 --updates {n}", 5),
    "TRPO updates of the three-armed bandit": (
        "--env bandit3 --method natural --max-kl 0.01 --entropy 0.1 --updates {n}",
        100,
    ),
    "natural gradient updates of CartPole": ("--env cartpole --method natural --updates {n}", 5),
    "actor-critic updates of the lake": ("--env lake --method actor-critic --updates {n}", 50),
}
COMMANDS = {
    "runs of the three-armed bandit": ("train --env bandit3 --updates 300 --runs {n}", 100),
    "gradient estimates of the lake": (
        "gradient --env lake --method actor-critic --from-update 20 --samples {n}",
        100,
    ),
    "evaluation episodes of Pong": ("evaluate --env pong --episodes {n}", 1000),
    "cards of a handout": ("tour {directory}/{n}.toml --handout {directory}/a.pdf", 4),
    "checked cards": ("tour {directory}/{n}.toml --check", 4),
}
CARD_TEMPLATE = """
[[card]]
title = "Baseline {index}"
text = "The weight $w_t = G_t - b$ decides the direction of each push."
settings = {{ baseline = "constant", baseline-value = -{index} }}
after = 20
claims = "score is below 0"
"""
API_SOURCE = """
import sys, pgviz
pgviz.train(**{flag[2:].replace("-", "_"): value for flag, value in zip(sys.argv[1::2], sys.argv[2::2])})
"""


def measure_features() -> None:
    interfaces = {
        "the command line": [*PGVIZ_COMMAND, "train"],
        "Python": [sys.executable, "-c", API_SOURCE],
        "the window": [*PGVIZ_COMMAND, "--speed", "turbo"],
    }
    with start_virtual_display("1920x1080") as env, tempfile.TemporaryDirectory() as directory:

        def print_timings(label: str, command: list[str], template: str, size: int) -> None:
            base_seconds, scaled_seconds = (
                time_command([*command, *template.format(n=n, directory=directory).split()], env)
                for n in (size, 10 * size)
            )
            measured = f"{base_seconds:.1f} s and {scaled_seconds:.1f} s"
            print_row(f"{size:,} {label}, and ten times that", measured)

        for label, (template, size) in TRAINING.items():
            for name, command in interfaces.items():
                print_timings(f"{label} in {name}", command, f"{template} --seed {SEEDS[0]}", size)
        for card_count in (4, 40):
            cards = (CARD_TEMPLATE.format(index=index) for index in range(card_count))
            Path(directory, f"{card_count}.toml").write_text("".join(cards))
        for label, (template, size) in COMMANDS.items():
            print_timings(label, PGVIZ_COMMAND, template, size)
