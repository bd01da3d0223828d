"""The exceptions that modulon raises on purpose. Any other one that escapes is a bug in modulon."""


class InputError(ValueError):
    """An argument or a file holds a value that is not allowed. The message names it."""


class InputTypeError(TypeError):
    """An argument is of a type that is not allowed. The message names it."""


class VerificationError(Exception):
    """A proof or an authentication tag is not valid, so the data must not be trusted."""


class DeviceError(InputError, RuntimeError):
    """A device that was asked for cannot be used.

    The message says why, and what to install. It is both a ValueError and a RuntimeError.
    """


# What the user can mend, as against our own faults: the command line prints these as one line.
EXPECTED_ERRORS = (InputError, InputTypeError, OSError, MemoryError, VerificationError)
