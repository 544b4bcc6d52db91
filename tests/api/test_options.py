"""Tests for `pgviz.api.options`."""

from numpy.testing import assert_array_equal


def test_tilde_is_expanded_in_every_path(pgviz, report, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "s.toml").write_text("seed = 4")
    (tmp_path / "l.toml").write_text("[[card]]\ntext = 'Hello.'")
    original = report(
        "train", "--settings", "~/s.toml", "--updates", 2, "--save", "~/a.pgviz", name="r.json"
    )
    for source in (["--open", "~/a.pgviz", "--updates", 0], ["--replay", "~/r.json"]):
        assert_array_equal(
            report("train", *source)["runs"][0]["returns"], original["runs"][0]["returns"]
        )
    assert pgviz("tour", "~/l.toml", "--check") == 0
