"""The command ``modulon asymptotics``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
