"""Tests for `pgviz.api.planning`."""

import json

import pytest


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            "--method ppo --baseline none",
            "--baseline has no effect in this run: --baseline requires --method reinforce",
        ),
        ("--method actor-critic --credit total", "requires --method reinforce"),
        ("--baseline-value -20", "requires --baseline constant"),
        ("--clip 0.1", "requires --method ppo"),
        ("--gae-lambda 0.5", "requires --method actor-critic or ppo"),
        ("--minibatches 2", "requires a critic"),
        ("--changes 3:epochs=2", "The change of --epochs at update 3"),
        ("--draws stream --runs 2", "requires --runs 1"),
    ],
)
def test_unused_setting_is_rejected_with_its_requirement(pgviz, capsys, flags, cause):
    assert pgviz("train", "--updates", 1, *flags.split()) == 2
    assert cause in capsys.readouterr().err


def test_unused_setting_is_rejected_from_every_source(pgviz, tmp_path):
    (tmp_path / "s.toml").write_text("clip = 0.1")
    assert pgviz("train", "--updates", 1, "--save", tmp_path / "a.pgviz") == 0
    assert pgviz("train", "--settings", tmp_path / "s.toml") == 2
    assert pgviz("train", "--open", tmp_path / "a.pgviz", "--clip", 0.1) == 2
    assert pgviz("train", "--method", "ppo", "--changes", "2:method=reinforce 5:clip=0.1") == 2
    assert pgviz("gradient", "--clip", 0.1) == 2


def test_setting_is_accepted_if_later_method_uses_it_or_preset_sets_it(report):
    result = report("train", "--clip", 0.1, "--changes", "1:method=ppo", "--updates", 2)
    assert result["unread"] == ["baseline_value", "divide_by_std", "divide_by_length", "damping"]
    assert report("train", "--preset", "no-baseline", "--method", "ppo", "--updates", 1)["steps"]


def test_window_warns_of_unused_setting_and_report_replays(report, tmp_path, capsys):
    flags = "--method", "ppo", "--baseline", "none", "--changes", "1:credit=total"
    window_report = report("--headless", *flags, "--updates", 2, name="window.json")
    assert "--baseline has no effect" in capsys.readouterr().err
    assert {"baseline", "credit"} <= set(window_report["unread"])
    assert report("train", "--replay", tmp_path / "window.json")["runs"] == window_report["runs"]


def test_flag_overrides_replayed_change_at_update_zero(report, tmp_path):
    report("train", "--changes", "0:lr=0.01 0:p=0.5", "--updates", 4, name="z.json")
    flags = "--lr", 0.0001, "--start-p", 0.3
    replayed = report("train", "--replay", tmp_path / "z.json", *flags)
    assert replayed["runs"] == report("train", *flags, "--updates", 4)["runs"]
    assert replayed["differs_from"] is None


def test_method_change_by_flag_sets_only_the_method(launch, report):
    keyboard_run = launch(paused=True, env="cartpole").press("a", "a", "u").run
    flag_report = report("train", "--env", "cartpole", "--method", "ppo", "--updates", 1)
    assert keyboard_run.settings.model_dump(mode="json") == flag_report["settings"]
    changes_report = report(
        "train", "--env", "cartpole", "--changes", "0:method=ppo", "--updates", 1
    )
    assert [change["setting"] for change in changes_report["changes"]] == ["method"]


@pytest.mark.parametrize("command", [["train"], ["--headless"]])
def test_replay_reports_divergence_from_original(report, tmp_path, capsys, command):
    original = report("train", "--updates", 4, name="z.json")
    original["runs"][0]["returns"][2] += 1
    (tmp_path / "z.json").write_text(json.dumps(original))
    assert report(*command, "--replay", tmp_path / "z.json")["differs_from"] == 2
    assert "not the original" in capsys.readouterr().err
    overridden_report = report(*command, "--replay", tmp_path / "z.json", "--changes", "1:lr=1")
    assert overridden_report["differs_from"] is None
