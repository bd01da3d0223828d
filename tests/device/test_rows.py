import numpy as np
import pytest

from modulon import to_host
from modulon.device import arrays, registry, rows


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.uint64])
@pytest.mark.parametrize("shape", [(300,), (300, 3), (40, 2, 5)])
def test_rows_move_as_numpy_moves_them(gpu, dtype, shape):
    host = np.random.default_rng(0).integers(100, size=shape).astype(dtype)
    table, indices = arrays.move(host, registry.get(gpu)), np.array([39, 0, 7])
    taken = rows.take_rows(table, indices)
    assert np.array_equal(to_host(taken), host[indices])
    assert rows.take_rows(table, indices[:0]).shape == (0, *shape[1:])
    rows.put_rows(table, indices[::-1], taken)
    host[indices[::-1]] = host[indices]
    assert np.array_equal(to_host(table), host)
    if len(shape) == 2:
        assert np.array_equal(to_host(rows.take_columns(table, range(1, 3))), host[:, 1:])
