"""Arrays and plain safetensors files for the tests of checkpoints, and ways to compare them."""

import json
from pathlib import Path

import numpy as np

import modulon


def noise(shape, dtype=np.uint8, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = np.random.default_rng([size, seed]).integers(0, 256, size, np.uint8)
    return (data & 1 if dtype is np.bool_ else data).view(dtype).reshape(shape)


def plain_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def summary(tensors):
    """What must be equal in two dicts of arrays: names, types, shapes and bytes."""
    arrays = {name: modulon.to_host(tensor) for name, tensor in tensors.items()}
    return {name: (x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()}


def tree(folder):
    """Every file under a folder, hidden ones too, and its bytes."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
