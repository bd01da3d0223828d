"""Damaged files are read rightly or refused with a cause. Nothing else may come of them."""

import io
from contextlib import suppress

import numpy as np
from fuzzing import damaged
from hypothesis import given, settings

from modulon import VerificationError, merkle
from modulon.errors import InputError
from modulon.field.goldilocks import P
from modulon.merkle.formats import checksums, trace_files

TRACE = np.arange(8, dtype=np.uint64).reshape(4, 2) * 2**59 + 12345
TREE = merkle.commit(TRACE, "poseidon2", blowup=2)
PROOF = TREE.prove([1, 6], rows=True)
CSV = b"title\r\na;b\r\n" + b"".join(b"%d;0x%x\r\n" % tuple(row) for row in TRACE.tolist())
NPY = io.BytesIO()
np.save(NPY, TRACE)


@settings(max_examples=300)
@given(damaged(PROOF.to_json().encode()))
def test_a_damaged_json_proof_proves_nothing_false(text):
    with suppress(VerificationError):
        proof = merkle.Proof.from_json(text)
        leaves = merkle.verify(TREE.root, proof, [1, 6], hasher="poseidon2", depth=3, columns=2)
        assert leaves.tolist() == PROOF.leaves.tolist()
        assert proof.rows.tolist() == PROOF.rows.tolist()


@settings(max_examples=300)
@given(damaged(CSV) | damaged(NPY.getvalue()))
def test_a_damaged_trace_is_a_table_or_is_refused_by_name(tmp_path, content):
    path = tmp_path / "trace"
    path.write_bytes(content)
    try:
        table = trace_files.read(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert table.dtype.kind in "iu"
        assert content.startswith(b"\x93NUMPY") or int(table.max()) < P


@settings(max_examples=200)
@given(damaged(b"\\" + b"0123abcd" * 8 + b"  a\\nname\n"))
def test_a_damaged_listing_line_is_an_entry_or_none(line):
    entry = checksums.read_line(line.decode("utf-8", "surrogateescape"))
    assert entry is None or len(bytes.fromhex(entry[0])) == 32
