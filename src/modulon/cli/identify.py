"""The command ``modulon identify``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
