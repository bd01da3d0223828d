"""The command ``modulon recurrence``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
