"""Hashes all that decides a search's rows. Result files store the hash, so it must not change."""

import hashlib
import json
from collections.abc import Iterator

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.sweep.inputs.formula_files import Formula
from modulon.cmf.sweep.inputs.positions import BadRow
from modulon.cmf.sweep.inputs.sources import FormulaSource
from modulon.cmf.sweep.inputs.spaces import Grid, Progression, Sample, Space
from modulon.cmf.sweep.plan import Plan


def fingerprint(plan: Plan) -> str:
    """Hash a plan, with the content of the files that it names but not the search file's text."""
    digest = hashlib.blake2b(digest_size=12)
    encode = json.JSONEncoder(default=_text).encode
    for part in _parts(plan):
        digest.update(encode(part).encode() + b"\n")
    return digest.hexdigest()


def _text(value: object) -> str:
    return value.text if isinstance(value, Limit) else str(value)


def _parts(plan: Plan) -> Iterator[object]:
    source, rule = plan.source, plan.filter
    yield plan.subject, plan.depth, plan.top, source.limit, plan.target, plan.constants
    yield rule and (rule.depth, rule.tolerance, rule.near)
    if isinstance(source, FormulaSource):
        yield source.uses_own_limits, source.uses_own_depths
    if wanted := plan.discovery:
        yield wanted.needs_reduction, wanted.needs_name, wanted.is_distinct, wanted.top
        yield wanted.constants, wanted.catalogue.own
    yield from _members(plan.space)


def _members(space: Space) -> Iterator[object]:
    """Describe a space. The wording of an error may change between releases, so it is left out."""
    if isinstance(space, Progression):
        yield "range", space.first, space.step, hex(space.count)
    elif isinstance(space, Sample):
        yield "sample", hex(space.count), hex(space.seed)
        yield from _members(space.space)
    elif isinstance(space, Grid):
        yield "grid", len(space.spaces)
        for factor in space.spaces:
            yield from _members(factor)
    else:
        yield "list", space.count
        for member in map(space.__getitem__, range(space.count)):
            if isinstance(member, Formula):
                yield member.line, member.a, member.b, member.limit, member.depth, member.name
            else:
                yield member.line if isinstance(member, BadRow) else member
