"""A batch of a field's steps: building its table, and reading one step from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from flint import fmpq, fmpz_mat, fmpz_poly
from numpy.typing import NDArray

from modulon.cmf.field_steps import recording
from modulon.cmf.field_steps.backends import cpu
from modulon.cmf.fields import carrying
from modulon.cmf.fields.trajectory import Rule, step_along
from modulon.cmf.walks.steps import Step
from modulon.device import headers
from modulon.errors import InputError, VerificationError

Integers = NDArray[np.int64]

TABLE = headers.constants("cmf/field_steps/kernels/table.h")
"""These are the constants of table.h, which explains them."""
NEVER = (1 << 63) - 1

_FIRSTS = {name.lower(): TABLE[name] for name in ("FIRST_POLE", "FIRST_ZERO", "FIRST_SINGULAR")}


@dataclass(frozen=True)
class Steps:
    """The steps of a batch of walks, as table.h lays them out, and what they were built from."""

    table: Integers
    words: NDArray[np.uint64]
    rule: Rule
    starts: tuple[Integers, Integers]
    moves: Integers
    has_scalars: bool
    """Whether they are the walks' own steps, and not inverse transposes or constant matrices."""

    def step(self, k: int) -> Step:
        """Return what `step_along` does for walk k, up to signs. Its start must be finite."""
        assert self.has_scalars
        row, size = self.table[k].tolist(), self.rule.size
        if row[TABLE["STATE"]] != TABLE["BUILT"]:
            start = [*map(fmpq, self.starts[0][k].tolist(), self.starts[1][k].tolist())]
            return step_along(self.rule, start, self.moves[k].tolist())
        if row[TABLE["IS_UNDEFINED"]]:
            return Step.undefined(size)
        offset, n_terms, n_limbs = (row[TABLE[name]] for name in ("OFFSET", "N_TERMS", "N_LIMBS"))
        entries = self._polynomials(offset, size * size, n_terms, n_limbs)
        matrix = [entries[i : i + size] for i in range(0, size * size, size)]
        top, bottom = self._scalar(offset + size * size * n_terms * n_limbs, row)
        step = Step(matrix, top if any(entries) else fmpz_poly(), bottom)
        vars(step).update({name: inf if row[i] == NEVER else row[i] for name, i in _FIRSTS.items()})
        return step

    def constant(self, k: int) -> fmpz_mat | None:
        """Return the constant matrix of walk k, if it is built and has neither pole nor zero."""
        row, size = self.table[k].tolist(), self.rule.size
        firsts = row[TABLE["FIRST_POLE"]], row[TABLE["FIRST_ZERO"]]
        if row[TABLE["STATE"]] != TABLE["BUILT"] or firsts != (NEVER, NEVER):
            return None
        entries = self._integers(row[TABLE["OFFSET"]], size * size, row[TABLE["N_LIMBS"]])
        return fmpz_mat(size, size, entries)

    def _integers(self, offset: int, count: int, n_limbs: int) -> list[int]:
        words = self.words[offset : offset + count * n_limbs]
        if n_limbs == 1:
            short: list[int] = words.view(np.int64).tolist()
            return short
        read, chunks = int.from_bytes, words.view(f"V{8 * n_limbs}").tolist()
        return [read(chunk, "little", signed=True) for chunk in chunks]

    def _polynomials(self, offset: int, count: int, n_terms: int, n_limbs: int) -> list[fmpz_poly]:
        terms = self._integers(offset, count * n_terms, n_limbs)
        return [fmpz_poly(terms[i : i + n_terms]) for i in range(0, len(terms), n_terms)]

    def _scalar(self, offset: int, row: list[int]) -> tuple[fmpz_poly, fmpz_poly]:
        """Multiply out the numerator and the denominator, and cancel."""
        end = offset + 3 * row[TABLE["N_LINEAR"]]
        linear = self.words[offset:end].view(np.int64).reshape(-1, 3).tolist()
        factors = [(fmpz_poly([b, a]), exponent) for b, a, exponent in linear]
        for _ in range(row[TABLE["N_OTHERS"]]):
            exponent, n_terms, n_limbs = self.words[end : end + 3].view(np.int64).tolist()
            factors.append((self._polynomials(end + 3, 1, n_terms, n_limbs)[0], exponent))
            end += 3 + n_terms * n_limbs
        parts = [fmpz_poly([1])] * 2
        for factor, exponent in factors:
            parts[exponent < 0] *= factor if abs(exponent) == 1 else factor ** abs(exponent)
        common = parts[0].gcd(parts[1])
        return parts[0] // common, parts[1] // common


def build(
    rule: Rule,
    starts: tuple[Integers, Integers],
    moves: Integers,
    *,
    inverse_transpose: bool = False,
    constant: bool = False,
) -> Steps:
    """Build the step from start + n * move to the next such point, for each start and its move.

    `starts` are numerators and denominators. All three arrays have a row for each walk, and a
    column for each axis. With `inverse_transpose`, the matrix and the first roots are those of
    `Step.inverse_transpose`. With `constant`, the matrix is the constant one from start to
    start + move, up to a scalar. A walk past the limits of the native code is left UNFINISHED.
    """
    tops, bottoms, moves = (np.ascontiguousarray(x, np.int64) for x in (*starts, moves))
    if not tops.shape == bottoms.shape == moves.shape == (len(moves), len(rule.axes)):
        raise InputError(f"each walk needs a start and a move of {len(rule.axes)} coordinates")
    table = np.zeros((len(moves), TABLE["N_FIELDS"]), np.int64)
    code = recording.code_for(rule, -moves if inverse_transpose else moves)
    if code is None:
        table[:, TABLE["STATE"]], words = TABLE["UNFINISHED"], np.empty(0, np.uint64)
    else:
        table[:, TABLE["STATE"]] = TABLE["WAITING"]
        words = cpu.fill(table, code, (tops, bottoms), moves, inverse_transpose, constant)
    return Steps(table, words, rule, (tops, bottoms), moves, not (inverse_transpose or constant))


def one_step(rule: Rule, start: Sequence[fmpq], trajectory: Sequence[int]) -> Step:
    """Return what `step_along` does, up to signs. It is proven, and so is fit for a row."""
    steps = _build_one(rule, start, trajectory, constant=False)
    if steps is None:
        return step_along(rule, start, trajectory)
    step = steps.step(0)
    is_a_limit = steps.table[0, TABLE["IS_A_LIMIT"]]
    if is_a_limit and not step.is_like(step_along(rule, start, trajectory)):
        where = f"from {[*start]} along {[*trajectory]}"
        raise VerificationError(f"the native and the symbolic step {where} disagree")
    return step


def one_matrix(rule: Rule, start: carrying.Point, offsets: Sequence[int]) -> fmpz_mat | None:
    """Return what `carrying.matrix_along` does, up to a factor."""
    steps = _build_one(rule, start, offsets, constant=True)
    matrix = steps.constant(0) if steps else None
    return carrying.matrix_along(rule, start, offsets) if matrix is None else matrix


def _build_one(
    rule: Rule, start: Sequence[fmpq], move: Sequence[int], *, constant: bool
) -> Steps | None:
    """Build a batch of one walk, unless its numbers need more than 64 bits."""
    try:
        line = np.array([[int(x.p) for x in start], [int(x.q) for x in start], move], np.int64)
    except OverflowError:
        return None
    return build(rule, (line[:1], line[1:2]), line[2:], constant=constant)
