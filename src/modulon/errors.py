"""The exceptions that modulon adds to ``ValueError`` and ``TypeError``."""


class VerificationError(Exception):
    """A proof or an authentication tag is not valid."""


class DeviceError(ValueError, RuntimeError):
    """A device that was asked for cannot be used. The message says why, and what to install."""
