"""The screen of a `RewardLevel`."""
