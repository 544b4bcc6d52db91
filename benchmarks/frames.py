"""The 99th percentile of the work per frame on every screen, in a real window under Xvfb.

`FRAME_SEEDS` in the environment sets the seed count, and `SCREENS` selects the screens
whose names contain one of its comma-separated texts.
"""

import os
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    ROOT,
    SEEDS,
    print_row,
    run_pgviz,
    start_virtual_display,
    write_largest_corpus,
)

SIZES = "1920x1080", "3840x2160"
FRAME_MS = 1000 / 60
FRAME_SEEDS = SEEDS[: int(os.environ.get("FRAME_SEEDS", 3))]
RUN_SECONDS = 8
EXAMPLE_LESSON = "docs/examples/lesson/baselines.toml"
SCREENS = {
    "CartPole": "--env cartpole",
    "corridor": "",
    "bandit": "--env bandit",
    "three-armed bandit": "--env bandit3",
    "three-armed bandit, TRPO": "--env bandit3 --method natural --max-kl 0.01 --entropy 0.1",
    "three-armed bandit, race": "--env bandit3 --keys 2:x,2:a,2:a,2:a,2:a",
    "three-armed bandit, run group": "--env bandit3 --keys 2:v,2:s,2:-",
    "lake": "--env lake",
    "lake, lab with λ": "--env lake --method actor-critic --keys 3:v,6:ctrl+left",
    "pendulum, instruments with the clip": "--env pendulum --view instruments",
    "words, instruments with the group": "--env words --method grpo --view instruments --keys 3:c",
    "lesson with maths and an image": f"tour {EXAMPLE_LESSON} --keys 2:n,4:n,6:pageup,6.5:pageup",
    "Pong": "--env pong",
    "Pong, instruments": "--env pong --view instruments",
    "Pong, match": "--env pong --keys 3:p,4:return",
    "pendulum, PPO": "--env pendulum",
    "words": "--env words",
    "voting": "--env words --keys 3:y,4:left,4.5:right,5:left,5.5:left,6:right",
    "words, at the largest corpus": "--env words --corpus {directory}/corpus.txt",
    "CartPole, actor-critic": "--env cartpole --method actor-critic",
    "CartPole, instruments": "--env cartpole --view instruments",
    "pendulum, instruments with the network": "--env pendulum --keys 4:c,4:c,4:c,4:c",
    "test drive": "--env cartpole --keys 4:h,4:right,4:right,4:return,5:left,6:right",
    "lab": "--keys 2:v",
    "run group": "--keys 2:v,2:s,2:-",
    "race": "--env cartpole --keys 2:x,2:up",
    "tour": "--keys 2:t,4:pagedown,6:pagedown",
    "Acrobot-v1, with its own frames": "--env Acrobot-v1",
    "recording": "--env cartpole --record {directory}/a.mp4",
    "level, marking": "challenges --level 1 --keys 3:down,4:up,5:down,6:down",
    "level, aiming": "challenges --level 2 --keys 3:right,4:return,6:return",
    "level, rewards": "challenges --level 3 --keys 3:up,4:return",
    "level, knobs": "challenges --level 4 --keys 3:up,4:return",
    "level, bug": "challenges --level 5 --keys 4:down,5:return",
    "menu": "--keys 2:h,3:down,4:right,6:escape",
}
"""The flags of each screen. A comma stands for a space within an argument."""


def list_selected_screens() -> list[str]:
    texts = os.environ.get("SCREENS", "").split(",")
    return [name for name in SCREENS if any(text in name for text in texts)]


def measure_frame_p99(
    name: str, size: str, env: dict[str, str], directory: Path, seed: int, checkout: Path = ROOT
) -> float:
    """Return the p99 frame time of the screen `name` at turbo speed, in milliseconds."""
    flags = [token.replace(",", " ").format(directory=directory) for token in SCREENS[name].split()]
    flags += ["--speed", "turbo", "--seconds", RUN_SECONDS, "--size", size, "--seed", seed]
    return run_pgviz(*flags, env=env, checkout=checkout)["frame_ms"]["p99"]


def measure_frames() -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_largest_corpus(Path(directory, "corpus.txt"))
        for size in SIZES:
            with start_virtual_display(size) as env:
                for name in list_selected_screens():
                    p99 = median(
                        measure_frame_p99(name, size, env, Path(directory), seed)
                        for seed in FRAME_SEEDS
                    )
                    label = f"Frame p99 at {size}: {name}"
                    print_row(label, f"{p99:.1f} ms", f"{FRAME_MS:.1f} ms", p99 <= FRAME_MS)
