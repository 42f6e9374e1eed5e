"""The errors that users see. Each message is a sentence or two naming the cause and the fix."""


class StreamLearnError(Exception):
    """Something failed while running."""

    exit_status = 1


class InputError(StreamLearnError, ValueError):
    """Wrong usage, or input that cannot be used as it is."""

    exit_status = 2


class Unavailable(StreamLearnError):
    """A server did not answer, but may later."""
