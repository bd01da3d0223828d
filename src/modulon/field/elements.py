"""Reading callers' field elements. Anything but an integer below the modulus is refused."""

from collections.abc import Callable
from typing import NoReturn, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from modulon.arguments import element_name, is_integer, shown
from modulon.device import registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call, move, objects
from modulon.errors import InputError, InputTypeError
from modulon.field import prime_fields
from modulon.field.backends import backend_for
from modulon.field.goldilocks import P
from modulon.field.prime_fields import Field

_GOLDILOCKS = prime_fields.get(P)
_UINT64, _UINT64_LIMIT = np.dtype(np.uint64), 2**64
# With more elements than this, a deferred refusal would wait seconds for work that is thrown away.
_MAX_DEFERRED = 1 << 27
_MAX_QUICKLY_CHECKED = 256
_SEARCHED_AT_ONCE = 1 << 22


def read(
    call: Call,
    data: object,
    name: str,
    field: Field = _GOLDILOCKS,
    *,
    check: bool = True,
    defer: bool = False,
) -> Array:
    """Return `data` as elements of `field`, where it lives. Integers of that size are not copied.

    ``check=False`` trusts the values of an integer array; its type is always checked.
    With `defer`, the result of a GPU's check is read as the call ends, so that the GPU need not
    stand idle. The call must then be safe on any words, and change nothing of the caller's.
    """
    p = field.p
    if p == P and quickly_below_p(data):
        return data
    array = integers(call, data, name, p)
    defer = defer and array.dtype == field.dtype and 0 < array.size <= _MAX_DEFERRED
    if check and defer and isinstance(array, DeviceArray):
        in_range = _check_range(array, p)
        call.at_end(lambda: None if in_range() else refuse_first_outside(array, p, name))
    elif check:
        require_below(array, p, name)
    return _as_type(array, field.dtype, name)


def read_rows(
    call: Call,
    data: object,
    name: str,
    width: int | None,
    field: Field = _GOLDILOCKS,
    *,
    check: bool = True,
    defer: bool = False,
) -> Array:
    """`read` elements whose last axis has this `width`, or any width if it is None."""
    array = read(call, data, name, field, check=check, defer=defer)
    if array.ndim == 0 or width not in (None, array.shape[-1]):
        raise InputError(f"{name} has shape {array.shape}; it must be (..., {width or 'n'})")
    return array


def read_words(call: Call, data: object, name: str) -> Array:
    """Return `data` as uint64, from any integers that the type can hold."""
    array = integers(call, data, name, _UINT64_LIMIT)
    if array.dtype.kind == "i":
        require_below(array, _UINT64_LIMIT, name)
    return _as_type(array, _UINT64, name)


def quickly_below_p(words: object) -> TypeGuard[NDArray[np.uint64]]:
    """Say whether `words` is a small host array that is sure to hold only Goldilocks elements.

    This costs less than a launch: a word of p or more has four bytes of all ones. So do a few
    elements, so False proves nothing.
    """
    if type(words) is not np.ndarray or words.dtype is not _UINT64:
        return False
    # `find` is faster than `in`, which first tries to read its operand as one byte.
    return words.size <= _MAX_QUICKLY_CHECKED and words.tobytes().find(b"\xff\xff\xff\xff") < 0


def _as_type(array: Array, dtype: DTypeLike, name: str) -> Array:
    if array.dtype == dtype:
        return array
    if array.dtype.itemsize == np.dtype(dtype).itemsize and array.dtype.isnative:
        return array.view(dtype)
    if isinstance(array, DeviceArray):
        raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must be {dtype}")
    return array.astype(dtype)


def integers(call: Call, data: object, name: str, modulus: int) -> Array:
    """Return `data` as an array of its own integer type. A list is checked and becomes uint64."""
    if isinstance(data, bytes | bytearray | str):
        raise InputTypeError(f"{name} must hold integers, not be {type(data).__name__}")
    if isinstance(data, list | tuple | range | int):
        data = objects(data, name)
    array = call.array(data)
    if isinstance(array, np.ndarray) and array.dtype == object:
        return _from_objects(array, name, modulus)
    if array.dtype.kind not in "iu":
        raise InputTypeError(f"{name} has type {array.dtype}; field elements must be integers")
    return array


def _from_objects(items: NDArray[np.object_], name: str, modulus: int) -> NDArray[np.uint64]:
    for position, item in enumerate(items.flat):
        if isinstance(item, list | tuple | np.ndarray):
            raise InputError(f"the rows of {name} differ in length")
        if not is_integer(item):
            where = element_name(name, position, items.shape)
            raise InputTypeError(
                f"{where} is a {type(item).__name__}; field elements must be integers"
            )
        if not 0 <= int(item) < modulus:
            _refuse(element_name(name, position, items.shape), int(item), modulus)
    return items.astype(np.uint64)


def require_below(array: Array, modulus: int, name: str) -> None:
    """Raise an `InputError` that names the first entry outside [0, modulus), if there is one."""
    if modulus == P and quickly_below_p(array):
        return
    if not all_below(array, modulus):
        refuse_first_outside(array, modulus, name)


def all_below(array: Array, modulus: int) -> bool:
    """Say whether every entry is in [0, modulus)."""
    return not array.size or _check_range(array, modulus)()


def _check_range(array: Array, modulus: int) -> Callable[[], bool]:
    """Start the range check where the array lives, and return what waits for its result."""
    bound = min(modulus, 1 << 8 * array.dtype.itemsize - (array.dtype.kind == "i"))
    if isinstance(array, DeviceArray):
        return backend_for(array.device).check_range(array, bound)
    host = registry.host() if registry.has_extension() else registry.get("python")
    return backend_for(host).check_range(array, bound)


def refuse_first_outside(array: Array, modulus: int, name: str) -> None:
    """Find the first entry outside [0, modulus), a piece at a time, and raise if there is one."""
    for first in range(0, array.size, _SEARCHED_AT_ONCE):
        span = slice(first, first + _SEARCHED_AT_ONCE)
        contiguous = isinstance(array, DeviceArray) or array.flags.c_contiguous
        part = array.reshape(-1)[span] if contiguous else np.asarray(array).flat[span]
        if not _check_range(part, modulus)():
            piece = move(part, None)
            place = int(np.argmax((piece < 0) | (piece >= modulus)))
            _refuse(element_name(name, first + place, array.shape), int(piece[place]), modulus)


def _refuse(where: str, value: int, modulus: int) -> NoReturn:
    rule = f"a field element must be at least 0 and below p = {modulus}"
    if modulus == _UINT64_LIMIT:
        rule = "it must be at least 0 and below 2^64"
    raise InputError(f"{where} is {shown(value)}; {rule}")
