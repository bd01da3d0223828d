"""Results of Winterfell 0.13.1 and Plonky3 0.6.1, kept here so that they need no outside file."""

import pytest
from ntt_data import P

from modulon import ntt

COEFFICIENTS = [0, 1, P - 1, 2**32 - 1, 2**32, 0, 1, P - 1]
VALUES = {
    "winterfell": [
        8589934591, 18446181115182972673, 562954248454144, 72621639208009472,
        1, 18446181115149418753, 18446181123756064769, 18375248321523482881,
    ],
    "plonky3": [
        8589934591, 18446181115149418753, 562954248454144, 18375248321523482881,
        1, 18446181115182972673, 18446181123756064769, 72621639208009472,
    ],
}  # fmt: skip
# The extension of the values 1, 2, 3, 4 by 2, on the coset of 7.
EXTENDED = {
    "winterfell": [
        18399456273327193916, 9216291182643030019, 47287796087390060, 9230075754165874435,
        47287796087390361, 9216660612912732163, 18399456273327194315, 9230460589107532035,
    ],
    "plonky3": [
        18399456273327193916, 9216660612912732163, 47287796087390060, 9230460589107532035,
        47287796087390361, 9216291182643030019, 18399456273327194315, 9230075754165874435,
    ],
}  # fmt: skip


@pytest.mark.parametrize("convention", VALUES)
def test_eight_points(device, convention):
    keywords = {"convention": convention, "device": device}
    assert ntt.forward(COEFFICIENTS, **keywords).tolist() == VALUES[convention]
    assert ntt.inverse(VALUES[convention], **keywords).tolist() == COEFFICIENTS
    assert ntt.extend([1, 2, 3, 4], 2, **keywords).tolist() == EXTENDED[convention]
