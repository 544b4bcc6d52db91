"""Matches between simulated players and Pong policies: `python -m benchmarks.match [SEED ...]`."""

import sys
from collections import deque
from typing import NamedTuple

import numpy as np

from pgviz.app.screens.match.decisions import sample_decision
from pgviz.app.screens.match.rules import KEY_SPEED, POINTER_SPEED, STEPS_PER_SECOND, Match
from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.runs.run import Run
from pgviz.training import jobs
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.pong import BALL_COLUMNS, BALL_ROWS

FRAME_SECONDS, REACTION_FRAMES = 1 / 60, 15
MATCH_COUNT = 10
LAST_UPDATE = 200


class Player(NamedTuple):
    """A player who extrapolates the ball's delayed position, with a Gaussian aiming error in rows."""

    paddle_speed: float
    error_std: float
    error_std_per_column: float


PLAYERS = {"novice": Player(KEY_SPEED, 1.0, 0.2), "practised": Player(POINTER_SPEED, 0.6, 0.12)}


def choose_target_row(player: Player, path: list[tuple[float, float]], error: float) -> float:
    (top, bottom), (column, row) = BALL_ROWS, path[-1]
    if column >= path[0][0]:
        return (top + bottom) / 2
    distance, height = column - BALL_COLUMNS[0], bottom - top
    unreflected_row = row + distance * (row - path[0][1])
    arrival_row = bottom - abs((unreflected_row - top) % (2 * height) - height)
    return arrival_row + error * (player.error_std + player.error_std_per_column * distance)


def play_match(network: NumpyNetwork, player: Player, pace: float, seed: int) -> tuple[int, int]:
    match = Match(rng := np.random.default_rng(seed))
    match.start()
    delayed_paths: deque[list[tuple[float, float]]] = deque(maxlen=REACTION_FRAMES)
    error = 0.0
    while match.phase != "over":
        match.next_decision = match.next_decision or sample_decision(
            network, match.observation, rng
        )
        # The last position is the end of the current step, which is not displayed yet.
        delayed_paths.append(match.ball_path[-3:-1] or match.ball_path[:1])
        if (path := delayed_paths[0])[-1][0] > BALL_COLUMNS[1] - 2:
            error = rng.normal()
        max_distance = player.paddle_speed * pace * FRAME_SECONDS
        match.move_paddle(choose_target_row(player, path, error), max_distance)
        match.advance_time(FRAME_SECONDS, pace)
    return match.scores


def train_networks(seed: int) -> dict[str, NumpyNetwork]:
    run, networks = Run(make_settings({"env": "pong", "seed": seed})), {}
    for number in range(LAST_UPDATE + 1):
        run.apply_progress(jobs.run_training_job(run.make_job(1)))
        update = run.latest_update
        assert update and update.architecture
        if (is_solved := number == run.history.solved_at[0]) or number in (0, 10, LAST_UPDATE):
            network = NumpyNetwork.from_theta(update.theta_before, update.architecture)
            networks["solved" if is_solved else str(number)] = network
    return networks


def print_results(runs: list[dict[str, NumpyNetwork]]) -> None:
    for speed, pace in STEPS_PER_SECOND.items():
        for name, player in PLAYERS.items():
            cells = []
            for label in runs[0]:
                scores = np.array(
                    [
                        play_match(networks[label], player, pace, MATCH_COUNT * index + seed)
                        for index, networks in enumerate(runs)
                        for seed in range(MATCH_COUNT)
                    ]
                )
                match_rate = (scores[:, 0] > scores[:, 1]).mean()
                point_rate = scores[:, 0].sum() / scores.sum()
                cells.append(f"{label}: {match_rate:.0%} of matches, {point_rate:.0%} of points")
            print(speed, name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    print_results([train_networks(int(seed)) for seed in sys.argv[1:] or "012"])
