"""Tests for `pgviz.views.scene`."""

import gc
import weakref

from pgviz.views.scene import get_run_snapshot


def test_snapshot_is_immutable_and_cached_until_run_changes(launch):
    pilot = launch(paused=True).press("u", "u")
    before = get_run_snapshot(pilot.run)
    assert get_run_snapshot(pilot.run_frames(3).run) is before
    after = get_run_snapshot(pilot.press("up", "u").run)
    assert (before.update_count, len(before.history), before.changes) == (2, 2, ())
    assert (after.update_count, len(after.history), len(after.changes)) == (3, 3, 1)


def test_snapshot_holds_no_reference_to_run(launch):
    run = launch(paused=True).press("u").run.clone()
    snapshot, reference = get_run_snapshot(run), weakref.ref(run)
    del run
    gc.collect()
    assert (reference(), snapshot.update_count) == (None, 1)
