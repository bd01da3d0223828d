"""The three things that can be swept: a field, a family of formulas, and a file of formulas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from modulon.cmf import field_steps
from modulon.cmf.expressions import grammar, rational
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.fields.field import CMF, line_of, rule_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import step_along
from modulon.cmf.formulas import pcf
from modulon.cmf.shards import starts
from modulon.cmf.sweep.inputs.family_terms import FamilyTerms
from modulon.cmf.sweep.inputs.formula_files import Formula
from modulon.cmf.sweep.inputs.keys import check_keys
from modulon.cmf.sweep.inputs.positions import BadRow
from modulon.cmf.sweep.inputs.spaces import Member
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.tape import recording
from modulon.cmf.tape.tape import Tape
from modulon.cmf.walks.measure import Prepared
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk, pole
from modulon.errors import DeviceError, InputError
from modulon.parallel.cached import cached_property

_MAX_INTEGER_BITS = 2048


class Candidate(NamedTuple):
    """A walk that is ready to be measured, or the reason why there is none."""

    labels: ResultRow
    """The columns that say which walk it is."""
    walk: Prepared
    depth: int | None = None
    """The walk's own depth, if it has one."""


@dataclass(frozen=True)
class FieldSource:
    """Makes the walk through a field for each [start, trajectory]."""

    field: CMF
    reading: Reading
    limit: Limit | None
    advises: bool = False
    """Whether the row of a walk that fails has the `advice` on its start."""
    is_native: bool = True
    """Whether the compiled extension builds the steps, and not the Python reference."""
    columns = ("start", "trajectory")

    @cached_property
    def tape(self) -> Tape | None:
        return recording.field_tape(rule_of(self.field), self.reading)

    def labels(self, member: Member) -> ResultRow:
        parts = [member] * 2 if isinstance(member, BadRow) else member
        return {
            name: _by_name(self.field.axes, part, kind)
            for name, part, kind in zip(self.columns, parts, (str, int), strict=True)
        }

    def candidate(self, member: Member) -> Candidate:
        labels, parts = self.labels(member), [member] if isinstance(member, BadRow) else member
        for part in parts:
            if isinstance(part, BadRow):
                return Candidate(labels | {"line": part.line}, WalkError("error", part.message))
        try:
            make_step = field_steps.one_step if self.is_native else step_along
            step = make_step(rule_of(self.field), *line_of(self.field, *parts))
            return Candidate(labels, self.reading.walk(step, self.limit))
        except DeviceError:  # it is no fault of this walk
            raise
        except InputError as error:
            return Candidate(labels, WalkError("error", str(error)))

    def advice(self, member: Member) -> str:
        """Name the hyperplanes that hold a walk's start, if any, and offer an interior point."""
        if any(isinstance(part, BadRow) for part in (member, *member)) or not any(member[1]):
            return ""
        return starts.advice(rule_of(self.field), member[0])


@dataclass(frozen=True)
class FormulaSource:
    """Makes the walk for each row of a file of formulas."""

    limit: Limit | None
    """The limit of the rows that give none."""
    uses_own_limits: bool
    uses_own_depths: bool
    columns = ("line", "name", "a", "b")
    tape = None

    def labels(self, member: Formula) -> ResultRow:
        return self.candidate(member).labels

    def candidate(self, member: Formula) -> Candidate:
        labels = {column: getattr(member, column) for column in self.columns}
        limit = (member.limit if self.uses_own_limits else None) or self.limit
        labels["limit"] = limit.text if isinstance(limit, Limit) else limit
        try:
            if member.problem:
                raise InputError(member.problem)
            depth = member.own_depth() if self.uses_own_depths else None
        except InputError as error:
            return Candidate(labels, WalkError("error", str(error)))
        return Candidate(labels, pcf.prepare((member.a, member.b), limit), depth)


class FamilySource:
    """Makes the walks of a continued fraction in which every name but n is a coefficient."""

    columns = ("coefficients", "a", "b")

    def __init__(self, given: object, limit: Limit | None) -> None:
        if not isinstance(given, Mapping):
            raise InputError('family must be a table such as { a = "c0 + c1*n", b = "n^2" }')
        check_keys(given, ("a", "b"), "family")
        if len(given) != 2:
            raise InputError("family needs both a and b")
        names = grammar.names(given["a"]) | grammar.names(given["b"])
        self.names = tuple(sorted(names - {"n"}))
        if len(self.names) > rational.MAX_VARIABLES:
            raise InputError(f"a family may have at most {rational.MAX_VARIABLES} coefficients")
        context = rational.ring(["n", *self.names])
        self.terms = [rational.function(given[term], context) for term in "ab"]
        self.limit = limit

    @cached_property
    def tape(self) -> Tape | None:
        return recording.family_tape(*self.terms)

    @cached_property
    def integer_terms(self) -> FamilyTerms:
        return FamilyTerms(*self.terms)

    def labels(self, member: Member) -> ResultRow:
        return self._labels_and_terms(member)[0]

    def candidate(self, member: Member) -> Candidate:
        if isinstance(member, BadRow):
            return Candidate({"line": member.line}, WalkError("error", member.message))
        labels, terms = self._labels_and_terms(member)
        if terms is None:
            return Candidate(labels, pole(0))
        walk = pcf.fraction_walk(terms[0], terms[1])
        if self.limit and isinstance(walk, Walk):
            walk = replace(walk, limit=self.limit)
        return Candidate(labels, walk)

    def _labels_and_terms(self, point: Member) -> tuple[ResultRow, list[RationalFunction] | None]:
        """Return the labels of a member, and its a and b unless they divide by zero."""
        labels: ResultRow = {"coefficients": _by_name(self.names, point, str)}
        values = dict(zip(self.names, point, strict=True))
        try:
            terms = [term.substitute(values) for term in self.terms]
        except InputError:
            return labels, None
        return labels | {"a": str(terms[0]), "b": str(terms[1])}, terms


Source: TypeAlias = FieldSource | FormulaSource | FamilySource
"""A source makes the walk for each member of a search's space. All three have these attributes:

- ``candidate(member)`` makes the walk, with its labels. `columns` are the keys of those.
- ``labels(member)`` returns the labels alone, for a walk that the filter has dropped.
- `tape` is the float pass's code for any member. Without it, that pass takes them one by one.
- `limit` is the limit that the search gives, if any.
"""


def _by_name(names: Sequence[str], point: Member, kind: type) -> dict[str, str | int] | None:
    """Write each coordinate as `kind`, or return None if the point cannot be written.

    Python neither prints nor parses a long integer. So long a trajectory is an error anyway.
    """
    if isinstance(point, BadRow):
        return None
    if kind is int and any(x.height_bits() > _MAX_INTEGER_BITS for x in point):
        return None
    return dict(zip(names, map(kind, point), strict=True))
