"""The state of a run: settings, changes, history, branches and saved files. No torch or pygame."""
