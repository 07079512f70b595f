"""The package's exceptions."""


class Error(RuntimeError):
    """jobrun could not do what was asked."""

    __module__ = "jobrun"


class Interrupted(KeyboardInterrupt):
    """The job is ending, after a stop or another rank's failure. It is raised once, and `finally` has time to save."""

    __module__ = "jobrun"
