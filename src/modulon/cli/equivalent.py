"""The command ``modulon equivalent``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
