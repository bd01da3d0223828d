"""Transforms and products in Python integers: the definition, and the ``python`` device."""

from modulon.field.prime_fields import Field


def evaluate(coefficients: list[int], root: int, p: int) -> list[int]:
    """Evaluate a polynomial at 1, root, root**2, ..., by Cooley and Tukey's recursion."""
    if len(coefficients) == 1:
        return coefficients
    evens = evaluate(coefficients[0::2], root * root % p, p)
    odds = _substitute(evaluate(coefficients[1::2], root * root % p, p), root, p)
    pairs = list(zip(evens, odds, strict=True))
    return [(even + odd) % p for even, odd in pairs] + [(even - odd) % p for even, odd in pairs]


def _substitute(coefficients: list[int], ratio: int, p: int) -> list[int]:
    """Return the coefficients of f(ratio x)."""
    scaled, power = [], 1
    for coefficient in coefficients:
        scaled.append(coefficient * power % p)
        power = power * ratio % p
    return scaled


def forward(coefficients: list[int], field: Field, offset: int = 1) -> list[int]:
    """Return f(offset w**i) for each i, where w is the root of unity of the list's length."""
    shifted = _substitute(coefficients, offset, field.p)
    return evaluate(shifted, field.root(len(coefficients)), field.p)


def inverse(values: list[int], field: Field, offset: int = 1) -> list[int]:
    """Return the coefficients that `forward` takes to these values."""
    p, size = field.p, len(values)
    sums = evaluate(values, pow(field.root(size), -1, p), p)
    share = pow(size, -1, p)
    return _substitute([total * share % p for total in sums], pow(offset, -1, p), p)


def extend(values: list[int], blowup: int, field: Field, offset: int) -> list[int]:
    """Return the same polynomial's values on a coset that is `blowup` times as large."""
    zeros = [0] * (len(values) * (blowup - 1))
    return forward(inverse(values, field) + zeros, field, offset)


def multiply(f: list[int], g: list[int], modulus: int) -> list[int]:
    """Read the product off the digits of f(x) g(x) at an x that exceeds every coefficient."""
    if not f or not g:
        return []
    width = (min(len(f), len(g)) * modulus**2).bit_length() // 8 + 1
    f_value, g_value = (
        int.from_bytes(b"".join(c.to_bytes(width, "little") for c in coefficients), "little")
        for coefficients in (f, g)
    )
    digits = (f_value * g_value).to_bytes(width * (len(f) + len(g) - 1), "little")
    starts = range(0, len(digits), width)
    return [int.from_bytes(digits[start : start + width], "little") % modulus for start in starts]
