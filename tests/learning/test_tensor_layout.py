"""Tests for `pgviz.records.TensorLayout`, which matches saved weights to a policy's tensors by name."""

import pytest

from pgviz.training import trainer
from tests.support.helpers import make_trained_run

LAYERS = "self.hidden = nn.Linear(inputs, 6)", "self.output = nn.Linear(6, outputs)"
pytestmark = [
    pytest.mark.usefixtures("in_tmp_directory"),
    pytest.mark.usefixtures("clean_code_caches"),
]


def write_policy(path, layers):
    path.write_text(
        "from torch import nn\nclass Net(nn.Module):\n"
        "    def __init__(self, inputs, outputs):\n        super().__init__()\n"
        + "".join(f"        {layer}\n" for layer in layers)
        + "    def forward(self, x):\n        return self.output(self.hidden(x).tanh())\n"
    )


def test_reordering_layers_preserves_weights_and_adam_moments(report, tmp_path):
    def get_results(layers):
        write_policy(tmp_path / "net.py", layers)
        trainer.clear_user_code_caches()
        open_flags = "--open", "a.pgviz", "--policy", "net.py:Net"
        scores = report("evaluate", *open_flags, "--episodes", 20)["scores"]
        return scores, report("train", *open_flags, "--updates", 3)["runs"][0]["returns"]

    write_policy(tmp_path / "net.py", LAYERS)
    flags = "--env", "cartpole", "--policy", "net.py:Net", "--lr", 0.1, "--updates", 5
    report("train", *flags, "--save", "a.pgviz")
    assert get_results(LAYERS[::-1]) == get_results(LAYERS)


def test_renamed_or_reshaped_tensor_is_reported(pgviz, tmp_path, capsys):
    write_policy(tmp_path / "net.py", [*LAYERS, "self.old = nn.Linear(2, 3, bias=False)"])
    flags = "--env", "cartpole", "--policy", "net.py:Net"
    assert pgviz("train", *flags, "--updates", 1, "--save", "a.pgviz") == 0
    for layer, cause in [
        ("self.new = nn.Linear(2, 3, bias=False)", "old.weight is missing, new.weight is new"),
        ("self.old = nn.Linear(3, 2, bias=False)", "old.weight has shape (2, 3), expected (3, 2)"),
    ]:
        write_policy(tmp_path / "net.py", [*LAYERS, layer])
        trainer.clear_user_code_caches()
        assert pgviz("evaluate", *flags, "--open", "a.pgviz") == 2
        assert cause in capsys.readouterr().err


def test_reloading_reordered_policy_continues_identically(launch, tmp_path):
    write_policy(path := tmp_path / "net.py", LAYERS)
    overrides = {"env": "cartpole", "policy": f"{path}:Net", "lr": 0.1}
    expected = make_trained_run(5, **overrides).history.returns.tolist()
    pilot = launch(paused=True, **overrides).press(*"uuu")
    write_policy(path, [*LAYERS[::-1], "pass"])
    assert pilot.run_frames(2).press(*"uu").run.history.returns.tolist() == expected
