"""Launches the kernels of `kernels/classify.cpp`."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.cmf.classifier.backends.protocol import Run
from modulon.cmf.classifier.jobs import Indices, Jobs, State, States, Verdicts
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.column_keys import ColumnKey
from modulon.cmf.precision import magnitude_bits
from modulon.device import cores, cpu, headers
from modulon.device.array_types import on_host
from modulon.device.base import Device

_DIGITS = headers.constants("cmf/classifier/kernels/digits.hpp")
_KEYS = headers.constants("cmf/classifier/kernels/column_keys.hpp")
_DIGIT_BITS = _DIGITS["DIGIT_BITS"]
NO_KEY, UNKNOWN_KEY = _KEYS["NO_KEY"], _KEYS["UNKNOWN_KEY"]

_SETTINGS = np.dtype(
    [(name, "i8") for name in ("count", "size", "depth", "reading_bytes", "product_bytes")]
    + [("limit_bytes", "i8"), ("limit_exponent", "i8")]
    + [(name, "f8") for name in ("limit_error", "limit_resolution", "threshold")]
)
_FIRST_LIMIT_BITS = 1 << 14
_FIRST_RUN, _GROWTH = 256, 8  # each run lowers the precision that the next one needs


class CpuBackend:
    def __init__(self, device: Device) -> None:
        pass

    def runs(self, jobs: Jobs, step_bits: Indices, depth: int) -> Iterator[Run]:
        first, count = 0, _FIRST_RUN
        while first < len(jobs):
            yield Run(np.arange(first, min(first + count, len(jobs))))
            first, count = first + count, _GROWTH * count


class _Digits(NamedTuple):
    """A limit as the kernel reads it."""

    bits: int
    words: NDArray[np.uint32]
    settings: dict[str, float]

    @staticmethod
    def of(limit: Limit, bits: int) -> "_Digits":
        ball, n_digits = limit.ball(bits), bits // _DIGIT_BITS
        if not ball.is_finite():
            return _Digits(bits, np.zeros(1, np.uint32), {"limit_error": float(bits)})
        mantissa, exponent = map(int, ball.mid().man_exp())
        shift, error = exponent + _DIGIT_BITS * n_digits, -_DIGIT_BITS * n_digits
        scaled = mantissa << shift if shift >= 0 else mantissa >> -shift
        settings: dict[str, float] = {
            "limit_exponent": -n_digits,
            "limit_error": 1 + max(error, magnitude_bits(ball.rad()) if ball.rad() else error),
            "limit_resolution": magnitude_bits(limit.resolution) - 1,
        }
        return _Digits(bits, on_host(limbs.from_ints([scaled]).words), settings)


class Kernels:
    """The kernels for the walks of one search, with their memory. One thread uses it at a time."""

    def __init__(self, depth: int, limit: Limit | None) -> None:
        self.depth, self._limit = depth, limit
        self._digits = _Digits.of(limit, _FIRST_LIMIT_BITS) if limit else None
        self._memory = np.empty((0, _DIGITS["SCRATCH_DOUBLES"] + 8))

    def endings(self, jobs: Jobs) -> tuple[States, Indices]:
        """Return the states, and for each that is ENDLESS a bound on the bits of its steps."""
        states, step_bits = np.zeros(len(jobs), np.uint8), np.zeros(len(jobs), np.int64)
        self._launch("find_endings", jobs, {}, states=states, step_bits=step_bits)
        return states, step_bits

    def classify(
        self,
        jobs: Jobs,
        threshold: float,
        products: NDArray[np.uint32] | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> Verdicts:
        """Classify endless walks. This thread calls `meanwhile` before it joins the others."""
        found, digits, ways = Verdicts.undecided(len(jobs)), self._digits, jobs.ways
        settings = {"threshold": threshold}
        if products is not None:
            settings["product_bytes"] = 4 * products.shape[-1]
        if digits:
            settings |= digits.settings | {"limit_bytes": digits.words.nbytes}
        self._launch(
            "classify",
            jobs,
            settings,
            meanwhile,
            way_table=ways and ways.table,
            way_words=ways and ways.words,
            products=products,
            eigenvalues=None if jobs.eigenvalues is None else jobs.eigenvalues.view(np.uint8),
            limit=digits and digits.words,
            **found._asdict(),
        )
        if len(short := np.flatnonzero(found.states == State.NEEDS_DIGITS)):
            assert digits
            assert self._limit
            found.states[short] = State.UNDECIDED
            # If as many bits were asked for already, the limit is a decimal that has no more.
            if (wanted := found.bounds[short].max()) > digits.bits / 2:
                self._digits = _Digits.of(self._limit, 2 * math.ceil(wanted))
                their_products = None if products is None else products[short]
                found.put(short, self.classify(jobs[short], threshold, their_products))
        return found

    def keys(self, jobs: Jobs) -> NDArray[np.int32]:
        """Return the key of every reading's column, as [walk][reading][bits and digits]."""
        n_readings, _, size, _ = jobs.readings.shape
        n_digits = _KEYS["KEY_BITS_PER_ENTRY"] * size // _DIGIT_BITS + 2
        keys = np.zeros((len(jobs), n_readings, 1 + size * n_digits), np.int32)
        self._launch("find_keys", jobs, {}, n_readings=n_readings, keys=keys)
        return keys

    def misses(self, jobs: Jobs, is_sharp: NDArray[np.bool_]) -> States:
        """Return the states of walks that have a key, and lead to no target."""
        states = np.zeros(len(jobs), np.uint8)
        self._launch("judge_misses", jobs, {}, is_sharp=is_sharp, states=states)
        return states

    def _launch(
        self,
        kernel: str,
        jobs: Jobs,
        given: dict[str, float],
        meanwhile: Callable[[], object] | None = None,
        **arguments: object,
    ) -> None:
        n_threads, (_, _, size, n_words) = min(cores.threads(), len(jobs)), jobs.readings.shape
        if n_threads > len(self._memory):
            self._memory = np.empty((n_threads, self._memory.shape[1]))
        settings = np.zeros(1, _SETTINGS)
        common = {"count": len(jobs), "size": size, "depth": self.depth}
        for name, value in (given | common | {"reading_bytes": 4 * n_words}).items():
            settings[name] = value
        arguments.update(
            memory=self._memory,
            counter=np.zeros(1, np.int64),
            settings=settings.view(np.uint8),
            jobs=np.ascontiguousarray(jobs.numbers),
            table=jobs.steps.table,
            words=jobs.steps.words,
            readings=jobs.readings,
        )
        name = f"cmf_classifier.{kernel}"
        if meanwhile is None:
            cpu.launch(name, n_threads, grain=1, **arguments)
            return
        finish = cpu.start(name, n_threads, grain=1, **arguments)
        try:
            meanwhile()
        except BaseException:
            finish(stop=True)
            raise
        finish()


def column_key(key: Sequence[int], size: int) -> ColumnKey:
    """Read one of the keys that `Kernels.keys` gives."""
    bits, *digits = key
    length = len(digits) // size
    rows = (digits[k : k + length] for k in range(0, len(digits), length))
    return ColumnKey(bits, tuple(sum(x << _DIGIT_BITS * k for k, x in enumerate(r)) for r in rows))
