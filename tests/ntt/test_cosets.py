import numpy as np
import pytest
from ntt_data import P, elements

import modulon
from modulon import ntt
from modulon.device import arrays, registry
from modulon.field import prime_fields
from modulon.ntt.cosets import Cosets


@pytest.mark.parametrize(
    "keywords", [{"offset": 7, "convention": "winterfell"}, {"offset": 1, "convention": "plonky3"}]
)
@pytest.mark.parametrize(
    ("shape", "blowup"), [((1, 1), 1), ((1, 3), 4), ((8, 17), 8), ((4096, 1), 2)]
)
def test_cosets_and_rows_are_those_of_the_extension(device, shape, blowup, keywords):
    trace, where = elements(shape), registry.get(device)
    extended = ntt.extend(trace, blowup, device="python", **keywords)
    there = arrays.move(trace.copy(), where)
    field = prime_fields.find(P, keywords["convention"])
    cosets = Cosets(where, field, there, blowup, keywords["offset"])
    for k in reversed(range(blowup)):
        assert np.array_equal(modulon.to_host(cosets.evaluate(k)), extended[k::blowup])
    indices = [len(extended) - 1, 0, len(extended) // 3, 0]
    assert np.array_equal(cosets.rows(indices), extended[indices])
    assert cosets.rows([]).shape == (0, shape[1])
    assert np.array_equal(modulon.to_host(there), trace)


@pytest.mark.parametrize("index", [-1, 16])
def test_rows_outside_are_refused(index):
    with pytest.raises(ValueError, match=f"no row {index} in an extension of 16 rows"):
        Cosets(registry.get("cpu"), prime_fields.get(P), elements((8, 2)), 2, 7).rows([0, index])
