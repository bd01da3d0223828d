"""The command ``modulon pcf``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
