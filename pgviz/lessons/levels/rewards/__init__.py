"""The level in which the player designs the reward, and REINFORCE learns from it."""
