"""Proofs in modulon's own JSON form. Numbers that can pass 2^53 are written as text."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.errors import InputError, InputTypeError
from modulon.hashes import digests
from modulon.merkle.paths import MalformedProofError

FORMAT = "modulon-proof"
VERSION = 1
_REQUIRED = {"format", "version", "depth", "indices", "leaves", "siblings"}

Matrix = NDArray[np.uint64]


def write(
    depth: int, indices: Sequence[int], leaves: Matrix, siblings: Matrix, rows: Matrix | None
) -> str:
    document: dict[str, object] = {
        "format": FORMAT,
        "version": VERSION,
        "depth": depth,
        "indices": [str(index) for index in indices],
        "leaves": [digest.astype("<u8").tobytes().hex() for digest in leaves],
        "siblings": [digest.astype("<u8").tobytes().hex() for digest in siblings],
    }
    if rows is not None:
        document["rows"] = rows.astype(str).tolist()
    return json.dumps(document, indent=1)


def read(text: str | bytes) -> tuple[int, Any, Any, Any, Any]:
    """The arguments of `write`, for `Proof` to check against each other."""
    if not isinstance(text, str | bytes | bytearray):
        raise InputTypeError(f"a proof in JSON must be text or bytes, not {type(text).__name__}")
    if isinstance(text, str):
        text = text.removeprefix("\ufeff")
    # A list costs the parser twenty times its text. A proof has a few, and one for each leaf's row.
    brackets: Any = "[{" if isinstance(text, str) else b"[{"
    if sum(map(text.count, brackets)) > 16 + len(text) // 64:
        raise MalformedProofError("the proof has more lists and objects than its leaves need")
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise MalformedProofError(f"the proof is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise MalformedProofError(f'the proof lacks "format": "{FORMAT}"')
    if (version := document.get("version")) != VERSION or version is True:
        raise MalformedProofError(
            f"the proof has version {version!r:.40}, and this modulon reads version {VERSION}"
        )
    if missing := _REQUIRED - document.keys():
        raise MalformedProofError(f"the proof lacks {', '.join(sorted(missing))}")
    if surplus := document.keys() - _REQUIRED - {"rows"}:
        raise MalformedProofError(f"the proof has the unknown key {min(surplus)!r:.80}")
    try:
        rows = [_integers(row) for row in _list(document["rows"])] if "rows" in document else None
        return (
            *_integers([document["depth"]]),
            _integers(document["indices"]),
            np.array([digests.from_hex(digest) for digest in _list(document["leaves"])], np.uint64),
            np.array([digests.from_hex(node) for node in _list(document["siblings"])], np.uint64),
            rows,
        )  # type: ignore[return-value]
    except (InputError, InputTypeError) as error:
        raise MalformedProofError(f"in the proof, {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise InputError("a key is repeated")
    return members


def _list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise InputTypeError(f"{value!r:.40} is not a list")
    return value


def _integers(values: object) -> list[int]:
    for value in _list(values):
        if not (isinstance(value, str | int) and re.fullmatch(r"[0-9]{1,20}", str(value))):
            raise InputError(f"{value!r:.40} is not a whole number of at most 20 digits")
    return [int(value) for value in _list(values)]
