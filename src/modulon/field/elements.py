"""Reading callers' field elements. Anything but an integer below the modulus is refused."""

from typing import Any, NoReturn, TypeGuard

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import is_integer
from modulon.device import cpu, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call, move, objects
from modulon.errors import InputError, InputTypeError
from modulon.field.backends import gpu
from modulon.field.goldilocks import P

_WORD_LIMIT = 2**64
_WORD = np.dtype(np.uint64)
_SCAN_GRAIN = 1 << 16
_LATE_ELEMENTS = 1 << 27  # with more, a refusal would wait seconds for work that is thrown away
_QUICK_ELEMENTS = 256
_SEARCH_ELEMENTS = 1 << 22


def read(call: Call, data: Any, name: str, *, check: bool = True, late: bool = False) -> Array:
    """`data` as Goldilocks elements: uint64, where it lives, with no copy of a 64-bit array.

    ``check=False`` trusts the values of an integer array; its type is always checked.
    With `late`, a GPU's verdict is read as the call ends, so that the card need not stand idle: the
    call must then be safe on any words, and change nothing of the caller's.
    """
    if quickly_below_p(data):
        return data
    array = integers(call, data, name, P)
    late = late and array.dtype == _WORD and 0 < array.size <= _LATE_ELEMENTS
    if check and late and isinstance(array, DeviceArray):
        all_below = gpu.check_below(array, P)
        call.at_end(lambda: None if all_below() else refuse_first_outside(array, P, name))
    elif check:
        require_below(array, P, name)
    return _as_words(array, name)


def quickly_below_p(words: object) -> TypeGuard[NDArray[np.uint64]]:
    """A test that costs less than a launch: a word of p or more has four bytes of all ones."""
    if type(words) is not np.ndarray or words.dtype is not _WORD:
        return False
    return words.size <= _QUICK_ELEMENTS and b"\xff\xff\xff\xff" not in words.tobytes()


def read_words(call: Call, data: Any, name: str) -> Array:
    """`data` as uint64, from any integers that the type can hold."""
    array = integers(call, data, name, _WORD_LIMIT)
    if array.dtype.kind == "i":
        require_below(array, _WORD_LIMIT, name)
    return _as_words(array, name)


def _as_words(array: Array, name: str) -> Array:
    if array.dtype.itemsize == 8 and array.dtype.isnative:
        return array if array.dtype == np.uint64 else array.view(np.uint64)
    if isinstance(array, DeviceArray):
        raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must be uint64")
    return array.astype(np.uint64)


def integers(call: Call, data: Any, name: str, modulus: int) -> Array:
    """`data` as an array of its own integer type. A list is checked and becomes uint64."""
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


def _from_objects(items: NDArray[Any], name: str, modulus: int) -> NDArray[np.uint64]:
    for position, item in enumerate(items.flat):
        if isinstance(item, list | tuple | np.ndarray):
            raise InputError(f"the rows of {name} differ in length")
        if not is_integer(item):
            where = _element_name(name, position, items.shape)
            raise InputTypeError(
                f"{where} is a {type(item).__name__}; field elements must be integers"
            )
        if not 0 <= int(item) < modulus:
            _refuse(name, position, items.shape, int(item), modulus)
    return items.astype(np.uint64)


def require_below(array: Array, modulus: int, name: str) -> None:
    """Raise a ValueError that names the first entry outside [0, modulus), if there is one."""
    if modulus == P and quickly_below_p(array):
        return
    if array.size and not _all_below(array, modulus):
        refuse_first_outside(array, modulus, name)


def _all_below(array: Array, modulus: int) -> bool:
    # Read as unsigned, a negative entry is above every value that its type can hold.
    bound = min(modulus, 2 ** (8 * array.dtype.itemsize - (array.dtype.kind == "i")))
    if isinstance(array, DeviceArray):
        return array.dtype.itemsize in (4, 8) and gpu.check_below(array, bound)()
    plain = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    if plain and array.itemsize in (4, 8) and registry.has_extension():
        kernel = f"range.any_above_u{8 * array.itemsize}"
        return not cpu.launch(kernel, array.size, array, bound - 1, grain=_SCAN_GRAIN, record=False)
    return int(array.min()) >= 0 and int(array.max()) < modulus


def refuse_first_outside(array: Array, modulus: int, name: str) -> None:
    """Find the first entry outside [0, modulus), a piece at a time, and raise if there is one."""
    for first in range(0, array.size, _SEARCH_ELEMENTS):
        span = slice(first, first + _SEARCH_ELEMENTS)
        whole = isinstance(array, DeviceArray) or array.flags.c_contiguous
        part = array.reshape(-1)[span] if whole else np.asarray(array).flat[span]
        if _all_below(part, modulus):
            continue
        piece = move(part, None)
        outside = np.flatnonzero((piece < 0) | (piece >= modulus))
        if outside.size:
            _refuse(name, first + int(outside[0]), array.shape, int(piece[outside[0]]), modulus)


def _element_name(name: str, position: int, shape: tuple[int, ...]) -> str:
    index = ", ".join(str(i) for i in np.unravel_index(position, shape)) if shape else ""
    return f"{name}[{index}]" if index else name


def _refuse(name: str, position: int, shape: tuple[int, ...], value: int, modulus: int) -> NoReturn:
    shown = value if value.bit_length() <= 256 else f"a {value.bit_length()}-bit integer"
    rule = f"a field element must be at least 0 and below p = {modulus}"
    if modulus == _WORD_LIMIT:
        rule = "it must be at least 0 and below 2^64"
    raise InputError(f"{_element_name(name, position, shape)} is {shown}; {rule}")
