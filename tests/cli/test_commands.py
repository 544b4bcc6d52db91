"""Tests for `pgviz.cli.commands`."""

import pygame
import pytest

from pgviz.cli import commands


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--lr nan", "Invalid value for --lr: 'nan'"),
        ("train --lr 0", "above 0 and at most 10"),
        ("train --gamma 1.5", "--gamma"),
        ("train --start-p 1", "below 1"),
        ("train --seed -1", "--seed"),
        ("train --batch 1.5", "an integer"),
        ("train --batch 1000000000", "--batch"),
        ("train --batch 5000 --max-steps 100000", "steps per update"),
        ("train --baseline batch", "at least 2 episodes"),
        ("train --baseline mean", "one of none, constant"),
        ("train --env cartpol", "Did you mean 'cartpole'"),
        ("train --env cartpole --start-p 0.5", "one-parameter"),
        ("train --updates -1", "--updates"),
        ("train --updtes 3", "--updates"),
        ("--lr 0.1 train", "Put `train` first"),
        ("train --runs 1000000", "--runs"),
        ("train --runs 10000 --updates 1000000", "Lower --runs"),
        ("train --env cartpole --update per-step", "sgd"),
        ("gradient --samples 1e12", "--samples"),
        ("gradient --env cartpole --samples 1000000", "at most 31,250"),
        ("figure 13.1", "--out is required"),
        ("figure 13.3 --out a.png", "13.3"),
        ("figure 13.1 --out a.gif", ".svg"),
        ("train --env nosuch:World-v0", "Module 'nosuch' was not found"),
        ("train --env Acrobat-v1", "Did you mean 'Acrobot-v1'"),
        ("train --env Taxi --env-kwargs map=[8", "name=value pairs"),
        ("tour --check --report a.json", "has no effect with --check"),
        ("train --env Taxi --env-kwargs {map:8}", "unquoted name=value pairs"),
        ("train --env LunarLander-v3", "box2d"),
        ("train --slippery", "requires --env lake"),
        ("train --clip 0", "--clip"),
        ("trian", "trian"),
        ("--headless --size 99999x99999", "7680x4320"),
        ("--headless --size big", "WIDTHxHEIGHT"),
        ("--headless --seconds inf", "--seconds"),
        ("--headless --keys 1:upp", "unknown key name 'upp'"),
        ("--headless --keys nan:up", "must be SECONDS:KEY"),
        ("--headless --keys up", "must be SECONDS:KEY"),
        ("--headless --screenshot playhead.jpg", ".png"),
        ("train --report missing/report.json", "cannot be written"),
        ("train --report .", "cannot be written"),
        ("train --replay missing.json", "Cannot read missing.json"),
    ],
)
def test_invalid_input_exits_2_with_cause(line, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert commands.run_command_line(line.split()) == 2
    stderr = capsys.readouterr().err
    assert cause in stderr
    assert stderr.count("\n") <= 2
    assert not list(tmp_path.iterdir())


def test_pygame_without_ce_is_rejected_with_install_command(capsys, monkeypatch):
    monkeypatch.delattr(pygame, "IS_CE")
    assert commands.run_command_line(["--headless"]) == 2
    assert "pip install pygame-ce" in capsys.readouterr().err
