"""Tests for `pgviz.utils.files`."""

import os


def test_unwritable_directory_is_rejected_without_retry(pgviz, monkeypatch, tmp_path, capsys):
    """On Windows `os.access` reports such a directory as writable, so `tempfile` keeps retrying."""
    attempted_paths = []

    def deny_access(path, *_):
        attempted_paths.append(path)
        raise PermissionError(13, "Permission denied") if len(attempted_paths) < 9 else SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", deny_access)
        patch.setattr("tempfile._O_TMPFILE_WORKS", False, raising=False)
        patch.setattr("tempfile._os", type("os", (), {**vars(os), "name": "nt"}))
        assert pgviz("train", "--report", tmp_path / "a.json") == 2
    assert len(attempted_paths) == 1
    assert "Permission denied" in capsys.readouterr().err
