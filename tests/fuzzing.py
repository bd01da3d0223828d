"""Makes damaged copies of a good input, for the parsers' fuzz tests."""

from hypothesis import strategies as st

_FRAGMENTS = [b"-", b"0", b"9" * 30, b"1e999", b".", b",", b";", b'"', b"[", b"]", b"{", b"null"]
_FRAGMENTS += [b"true", b"\n", b"\r", b"\0", b"\xff\xfe", b"\xc2\xb2", b"0x", b" ", b"\\u"]


@st.composite
def damaged(draw, good):
    """Draw a copy of `good` in which up to four runs of bytes are replaced."""
    data = bytearray(good)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        patch = draw(st.sampled_from(_FRAGMENTS) | st.binary(max_size=4))
        data[start : start + draw(st.integers(0, 8))] = patch
    return bytes(data)
