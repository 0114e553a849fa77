"""The error that keeps a container from starting."""


class WaitingError(Exception):
    """A container cannot start yet. Its status shows this reason and message."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
