"""Fields with hyperplanes of the tests' own choice."""

from modulon import cmf


def with_hyperplanes(axes, *forms):
    """Make the 1 x 1 field of a product of gamma functions, one for each (normal, offset)."""

    def ratio(normal, offset, axis):
        form = " + ".join(f"({a})*{x}" for a, x in zip(normal, axes, strict=True))
        a = normal[axis]
        above = [f"*({form} + ({offset + k}))" for k in range(a)]
        return "".join(above + [f"/({form} + ({offset + k}))" for k in range(a, 0)])

    entries = ["1" + "".join(ratio(*form, k) for form in forms) for k in range(len(axes))]
    return cmf.CMF({axis: [[entry]] for axis, entry in zip(axes, entries, strict=True)})


def of_potential(axes, potential):
    """Make the 1 x 1 field whose step from x to x' is potential(x') / potential(x)."""
    return cmf.CMF({x: [[f"({potential.replace(x, f'({x} + 1)')})/({potential})"]] for x in axes})


def written_out(field):
    return cmf.CMF({axis: field.matrix(axis) for axis in field.axes})
