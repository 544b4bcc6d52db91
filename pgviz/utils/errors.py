"""Exception types whose messages are shown to the user, and formatting of other exceptions."""


class BadInputError(ValueError):
    """Invalid user input. The message states the cause and the fix."""

    def __init__(self, message: str, *, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting
        """The name of the invalid setting, if the error concerns a single setting."""


class PolicyShapeError(BadInputError):
    """Saved weights that do not match the shape of the policy network."""


class RunError(RuntimeError):
    """A failure that stops a run. The message states the cause."""


def format_error(error: BaseException) -> str:
    """Return a one-sentence message for `error`."""
    if isinstance(error, BadInputError | RunError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror.rstrip('.')}."
    return f"{type(error).__name__}: {error}".rstrip(":. ") + "."


def format_failure(action: str, error: BaseException) -> str:
    """Return a message for an `action` that raised `error`. A `BadInputError`'s message is returned
    unchanged.
    """
    return (
        str(error)
        if isinstance(error, BadInputError)
        else f"Could not {action}: {format_error(error)}"
    )
