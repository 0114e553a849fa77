"""The one error that the sandbox reports without a traceback."""


class SandboxError(Exception):
    """Something the person running the sandbox can act on; the message says what."""
