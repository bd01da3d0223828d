"""The command ``modulon directions``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
