"""The command ``modulon limit``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
