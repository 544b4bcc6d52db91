import pytest


@pytest.fixture(autouse=True)
def use_small_lab_jobs(small_lab_jobs):
    """Apply `small_lab_jobs` to all tests of the app, many of which open the lab."""
