"""Listing the shards of hypergeometric fields, and grouping the walks of a field into classes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.equivalences.lines import line_classes
from modulon.device.base import Device

# p and z of a field pF(p-1), its shards, those up to symmetry, and the target in seconds.
_FIELDS = (2, -1, 18, 12, None), (3, 1, 490, 90, None), (4, 1, 16_640, 448, 5.0)


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    def row(work: str, call: Callable[[], object], target: float | None = None) -> Row:
        time = seconds(call, samples=1 if settings.quick else 3)
        return Row(work, str(device), time, "s", target=target)

    for p, z, n_shards, n_orbits, target in _FIELDS[: 2 if settings.quick else None]:
        work = f"the {n_shards:,} shards of {p}F{p - 1} at z = {z}"
        field = cmf.pfq(p, p - 1, z)
        matrices = {axis: field.matrix(axis) for axis in field.axes}
        confirm(len(field.shards()) == n_shards, work)
        confirm(len(field.shards(symmetric=True)) == n_orbits, work)
        confirm(set(cmf.CMF(matrices).shards()) == set(field.shards()), work)
        # Each call makes its field, so that nothing is remembered from the one before.
        yield row(work, partial(_of_pfq, p, z), target)
    yield row(f"{work}, from its matrices alone", partial(_of_matrices, matrices))

    side = range(1, 3 if settings.quick else 11)
    lines = [((x, 1), trajectory) for x, *trajectory in product(side, repeat=3)]
    work = f"the classes of {len(lines):,} walks of zeta3"
    classes = line_classes(cmf.known("zeta3"), lines)
    confirm(classes[0] == [k for k, (_, (x, y)) in enumerate(lines) if x == y], work)
    yield row(work, partial(line_classes, cmf.known("zeta3"), lines))


def _of_pfq(p: int, z: int) -> object:
    return cmf.pfq(p, p - 1, z).shards()


def _of_matrices(matrices: dict[str, list[list[str]]]) -> object:
    return cmf.CMF(matrices).shards()
