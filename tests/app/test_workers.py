"""Tests for `pgviz.app.workers`."""

import weakref

from pgviz.app.workers import JobSlot
from tests.support.builders import make_configurable_env_settings
from tests.support.helpers import use_preloaded_workers, wait_until


def test_hanging_env_does_not_block_other_worlds(launch, monkeypatch):
    use_preloaded_workers(monkeypatch)
    monkeypatch.setattr("pgviz.workers.worker.CANCEL_TIMEOUT_SECONDS", 0.1)
    pilot = launch(**make_configurable_env_settings(fault="hang"))
    pilot.app.advance_time(0.1)
    wait_until(pilot.app.session.job_slot.pending.running)
    assert pilot.press("tab").run_frames(1).run.update_count == 1


def test_job_slot_is_freed_without_garbage_collection(workers):
    slot = JobSlot(workers.trainer)
    slot.submit(print, int)
    slot.cancel()
    reference = weakref.ref(slot)
    del slot
    assert reference() is None
