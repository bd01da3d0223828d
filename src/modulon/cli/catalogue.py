"""The command ``modulon catalogue``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
