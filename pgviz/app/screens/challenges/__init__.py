"""The challenge screens: the level list, and one subpackage for each kind of level."""
