"""The application shell: shared state, input handling, the frame loop and the screens."""
