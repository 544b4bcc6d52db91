"""The "marks" kind of level, in which the player supplies the weights of the policy gradient."""
