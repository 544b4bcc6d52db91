"""Tests for `--method` with a user-defined method file."""

import shlex

import numpy as np
import pytest

from pgviz.settings import declarations
from pgviz.training.trainer import clear_user_code_caches
from pgviz.ui.typeset import typeset_formula
from pgviz.views.formulas import build_formulas
from pgviz.worlds.defaults import make_settings
from tests.support.helpers import ROOT, make_trained_run
from tests.support.legibility import assert_text_is_legible

CROSS_ENTROPY = f"{ROOT}/docs/examples/cross_entropy.py:CrossEntropy"
LOSS = "loss = -(weights * log_probs)"


@pytest.fixture(autouse=True)
def clear_caches():
    yield
    clear_user_code_caches()


@pytest.fixture
def copy_method(tmp_path):
    """Return a function that copies a built-in method's file with `old` replaced by `new`.

    The copy has a space in its name, a byte order mark and CRLF line endings.
    """

    def write_copy(old="", new="", method="reinforce"):
        source = (ROOT / f"pgviz/methods/{method.replace('-', '_')}.py").read_text("utf-8")
        assert old in source
        (tmp_path / "my copy.py").write_text(source.replace(old, new), "utf-8-sig", newline="\r\n")
        return f"{tmp_path / 'my copy.py'}:{declarations.get_method_info(method).class_name}"

    return write_copy


def find_line_number(text):
    lines = (ROOT / "pgviz/methods/reinforce.py").read_text("utf-8").splitlines()
    return 1 + next(index for index, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("method", declarations.BUILT_IN_METHODS)
@pytest.mark.parametrize("flags", ["--env cartpole", "--runs 3"])
def test_copy_of_built_in_method_gives_same_returns(report, copy_method, method, flags):
    built_in, custom = (
        report("train", *flags.split(), "--updates", 3, "--method", name)
        for name in (method, copy_method(method=method))
    )
    assert [run["returns"] for run in custom["runs"]] == [
        run["returns"] for run in built_in["runs"]
    ]
    assert custom["settings"] | {"method": method} == built_in["settings"]


def test_source_never_compares_method_names():
    for path in (ROOT / "pgviz").rglob("*.py"):
        for line in path.read_text("utf-8").splitlines():
            has_method_name = any(f'"{name}"' in line for name in declarations.BUILT_IN_METHODS)
            has_comparison = "==" in line or "!=" in line or " in (" in line
            assert not (has_method_name and has_comparison), (path, line)


def test_example_method_imitates_elite_episodes_and_learns():
    run = make_trained_run(12, env="cartpole", method=CROSS_ENTROPY, max_steps=100)
    episodes = run.latest_update.episodes
    elite_scores, other_scores = (
        [episode.score for episode in episodes if episode.weights[0] == weight] for weight in (1, 0)
    )
    assert len(elite_scores) >= 0.2 * 32
    assert min(elite_scores) > max(other_scores)
    assert run.history.returns[-1, 0] > 1.5 * run.history.returns[0, 0]


def test_example_method_shows_knob_formula_and_bias(launch):
    pilot = launch(paused=True, method=CROSS_ENTROPY, start_p=0.3).press("u")
    pilot.turn_knob("elite_fraction", "down", "u")
    assert [(change.setting, change.value) for change in pilot.run.changes] == [
        ("elite_fraction", 0.1)
    ]
    assert pilot.run.latest_update.settings.elite_fraction == 0.1
    assert all(
        phrase in pilot.get_text()
        for phrase in ("cross-entropy", "elite share 0.1", "are imitated")
    )
    assert "credit" not in pilot.get_text()
    assert "1 in an elite episode" in pilot.press("m").get_text()
    texts = [formula.tex for formula in build_formulas(pilot.run.settings)]
    assert any("} 0.1 " in tex for tex in texts)
    assert all(typeset_formula(tex, 20).is_valid for tex in texts)
    assert "Biased by ranking the returns" in pilot.press("m", "v").run_frames(8, 1).get_text()
    assert_text_is_legible(pilot)


def test_custom_knob_replaces_built_in_knob_of_same_name(copy_method):
    knobs = (
        'knobs = {"damping": Knob("d", values=(1.0, 50.0), default=1.0)}\n    has_exact_std = True'
    )
    assert (
        make_settings({"method": copy_method("has_exact_std = True", knobs), "damping": 50}).damping
        == 50
    )


@pytest.mark.parametrize(
    ("new", "verdict"), [(LOSS, "No bias seen"), (LOSS.replace("-", ""), "Biased:")]
)
def test_gradient_command_measures_bias_of_custom_method(report, capsys, copy_method, new, verdict):
    result = report(
        "gradient", "--env", "bandit", "--method", copy_method(LOSS, new), "--samples", 1500
    )
    assert verdict in capsys.readouterr().out
    assert result["exact"]["mean"] is result["exact"]["spread"] is None


def test_custom_method_races_built_in_and_copied_command_replays(
    launch, copy_method, report, capsys
):
    name = copy_method(LOSS, LOSS.replace("-", ""))
    pilot = launch(speed="turbo", method=name).press("x", "a").run_frames(12)
    assert "A my copy" in pilot.get_text()
    assert "B REINFORCE" in pilot.get_text()
    run = pilot.press("escape", "g", *"a" * len(declarations.BUILT_IN_METHODS), "u", "ctrl+c").run
    assert run.settings.method == name
    _, *arguments = shlex.split(capsys.readouterr().out, posix=True)
    assert report("--headless", "--seconds", 0.2, *arguments)["runs"][0]["p"] == run.p


def test_custom_hyperparameter_works_as_flag_change_and_saved_setting(
    pgviz, report, tmp_path, capsys
):
    flags = (
        "--method",
        CROSS_ENTROPY,
        "--elite-fraction",
        1,
        "--changes",
        "2:elite-fraction=0.05 3:method=ppo",
    )
    original = report(
        "train", *flags, "--updates", 5, "--save", tmp_path / "a.pgviz", name="a.json"
    )
    assert original["settings"]["elite_fraction"] == 1
    assert original["runs"] != report("train", "--method", CROSS_ENTROPY, "--updates", 5)["runs"]
    for source in (
        ["--replay", tmp_path / "a.json"],
        ["--open", tmp_path / "a.pgviz", "--updates", 0],
    ):
        assert pgviz("train", *source) == 2
        assert "pass the reference to --method" in capsys.readouterr().err
        assert report("train", *source, "--method", CROSS_ENTROPY)["runs"] == original["runs"]
    assert pgviz("train", "--method", CROSS_ENTROPY, "--elite-fraction", 99) == 2
    assert "from 0.05 to 1" in capsys.readouterr().err
    assert pgviz("train", "--method", CROSS_ENTROPY, "--credit", "total") == 2


def test_subclass_inherits_declarations_and_global_rngs_are_seeded(tmp_path):
    (tmp_path / "noisy.py").write_text("""
import numpy, random, torch
from pgviz.learning.method import Knob
from pgviz.methods.ppo import PPO

class Noisy(PPO):
    reads = (*PPO.reads, "minibatches")
    knobs = {"noise": Knob("noise", ("low", "high"), default="low")}

    def update(self, episodes):
        episodes.rewards += torch.randn(1) + numpy.random.rand() + random.random()
        return super().update(episodes)
""")
    overrides = {"method": f"{tmp_path / 'noisy.py'}:Noisy", "noise": " HIGH", "epochs": 1}
    unchunked, chunked = (make_trained_run(3, chunk_size=chunk, **overrides) for chunk in (3, 1))
    assert {"clip", "noise"} <= set(unchunked.settings.list_adjustable_settings())
    assert (unchunked.p, unchunked.settings.noise) == (chunked.p, "high")
    assert np.all(unchunked.latest_update.episodes[0].rewards == -1)


@pytest.mark.parametrize(
    ("old", "new", "status", "cause"),
    [
        (
            LOSS,
            "loss = -(weight * log_probs)",
            1,
            f"(my copy.py, line {find_line_number(LOSS)}): NameError",
        ),
        (LOSS, "loss = -)", 2, f"(my copy.py, line {find_line_number(LOSS)})"),
        ("return Log(returns, baselines, weights)", "pass", 1, "must end with `return Log("),
        (
            "Log(returns, baselines, weights)",
            "Log(returns, baselines, weights[:, None])",
            1,
            "weights has shape",
        ),
        ('if settings.baseline == "value":', "if True:", 1, "has_critic = True"),
        (
            '"REINFORCE"',
            "input()",
            2,
            f"line {find_line_number('title = ')}): title must consist of literal values",
        ),
        ('("gamma", "credit"', '("gama", "credit"', 2, "Did you mean 'gamma'?"),
        ("class Reinforce(Method)", "class Mine(Method)", 2, "Unknown class 'Reinforce'"),
        ("has_exact_std = True", "knobs = {'lr': Knob('a', (1,), 1)}", 2, "'lr' is reserved"),
        (
            "from pgviz.learning.per_step",
            "from nowhere",
            2,
            f"(my copy.py, line {find_line_number('learning.per_step')}): ModuleNotFoundError",
        ),
    ],
)
def test_method_error_reports_file_and_line(pgviz, capsys, copy_method, old, new, status, cause):
    assert pgviz("train", "--method", copy_method(old, new), "--updates", 2) == status
    assert cause in capsys.readouterr().err


def test_window_shows_method_error_and_reloads_on_save(launch, copy_method):
    pilot = launch(speed="turbo", method=copy_method(LOSS, "loss = -)")).run_frames(2)
    assert f"(my copy.py, line {find_line_number(LOSS)})" in pilot.get_text()
    copy_method('title = "REINFORCE"', 'title = "Fixed"')
    assert "Fixed" in pilot.run_frames(4).get_text()
    update_count = pilot.run.update_count
    copy_method(LOSS, "loss = -(weight * log_probs)")
    assert "NameError" in pilot.run_frames(4).get_text()
    copy_method(LOSS, "loss = -(0 * log_probs)")
    p = pilot.run_frames(2).run.p
    assert (pilot.run_frames(5).run.p, pilot.run.update_count > update_count > 0) == (p, True)


def test_making_settings_does_not_execute_method_file(copy_method):
    name = copy_method('"""REINFORCE (W', 'raise SystemExit\n"""REINFORCE (W')
    assert "baseline" in make_settings({"method": name}).list_adjustable_settings()


def test_added_knob_appears_on_reload_and_resets_to_default(launch, copy_method):
    pilot = launch(paused=True, method=copy_method()).press("u")
    declaration = (
        "from pgviz.learning.method import Knob\n    knobs = {'boost': Knob('boost', (1, 2), 1)}"
    )
    copy_method("has_exact_std = True", declaration)
    assert "Loaded my copy.py again" in pilot.run_frames(2).get_text()
    assert pilot.turn_knob("boost", "up", "u").run.latest_update.settings.boost == 2
    assert pilot.press("d").run.settings.boost == 1


def test_saving_method_file_restarts_lab(launch, copy_method):
    pilot = launch(env="bandit", method=copy_method()).press("v")
    assert "No bias seen" in pilot.run_frames(6, 1).get_text()
    copy_method(LOSS, LOSS.replace("-", ""))
    assert "Biased: the mean is" in pilot.run_frames(6, 1).get_text()
