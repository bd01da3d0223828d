"""The command ``modulon shards``."""


def command() -> None:
    """Declared."""
    raise NotImplementedError
