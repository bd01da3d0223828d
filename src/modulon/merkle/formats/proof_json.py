"""Proofs in modulon's own JSON form. Numbers that can pass 2^53 are written as text."""

import json
import re

import numpy as np

from modulon.device.arrays import objects
from modulon.errors import InputError, InputTypeError
from modulon.hashes.digests import DigestFormat
from modulon.merkle.paths import MalformedProofError, ProofParts

FORMAT = "modulon-proof"
VERSION = 1
_REQUIRED = {"format", "version", "depth", "indices", "leaves", "siblings"}


def write(digest: DigestFormat, parts: ProofParts) -> str:
    depth, indices, leaves, siblings, rows = parts
    document: dict[str, object] = {
        "format": FORMAT,
        "version": VERSION,
        "depth": depth,
        "indices": [str(index) for index in indices],
        "leaves": [digest.encode(node).hex() for node in leaves],
        "siblings": [digest.encode(node).hex() for node in siblings],
    }
    if rows is not None:
        document["rows"] = rows.astype(str).tolist()
    return json.dumps(document, indent=1)


def read(digest: DigestFormat, text: str | bytes) -> ProofParts:
    """Return the parts that `write` takes, for `Proof` to check against each other."""
    if not isinstance(text, str | bytes | bytearray):
        raise InputTypeError(f"a proof in JSON must be text or bytes, not {type(text).__name__}")
    if isinstance(text, str):
        text = text.removeprefix("\ufeff")
    # A list costs the parser twenty times its text. A proof has a few, and one for each leaf's row.
    n_brackets = sum(map(text.count, "[{") if isinstance(text, str) else map(text.count, b"[{"))
    if n_brackets > 16 + len(text) // (2 * digest.n_bytes):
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
        (depth,), indices = _integers([document["depth"]]), tuple(_integers(document["indices"]))
        leaves, siblings = (
            np.array([*map(digest.from_hex, _list(document[key]))], digest.field.dtype)
            for key in ("leaves", "siblings")
        )
        return depth, indices, leaves, siblings, None if rows is None else objects(rows, "rows")
    except (InputError, InputTypeError) as error:
        raise MalformedProofError(f"in the proof, {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(members := dict(pairs)) < len(pairs):
        raise InputError("a key is repeated")
    return members


def _list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise InputTypeError(f"{value!r:.40} is not a list")
    return value


def _integers(values: object) -> list[int]:
    for value in _list(values):
        if not (isinstance(value, str | int) and re.fullmatch(r"[0-9]{1,20}", str(value))):
            raise InputError(f"{value!r:.40} is not a whole number of at most 20 digits")
    return [int(str(value)) for value in _list(values)]
