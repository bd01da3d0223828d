"""What every back end of residue arithmetic provides, and the records that it is given."""

import math
from typing import Literal, NamedTuple, Protocol

from modulon.bigint.limbs import Limbs
from modulon.device import headers
from modulon.device.array_types import Array
from modulon.device.staging import Columns
from modulon.rns.moduli import Moduli
from modulon.rns.primes import MAX_PRIMES
from modulon.rns.programs.route import Route

Operation = Literal[
    "ADD",
    "SUBTRACT",
    "MULTIPLY",
    "MONTGOMERY_MULTIPLY",
    "NEGATE",
    "TO_MONTGOMERY",
    "FROM_MONTGOMERY",
    "POWER",
    "NEGATIVE_POWER",
    "REDUCE",
    "MONTGOMERY_REDUCE",
]
OPERATION_NUMBERS = headers.constants("rns/kernels/elementwise.h")
REDUCTIONS = ("REDUCE", "MONTGOMERY_REDUCE")
"""These operations read 64-bit words of any value, where the others read residues."""

Quantity = Literal["SIGN", "LOG_MAGNITUDE", "RATIO"]
QUANTITY_NUMBERS = headers.constants("rns/kernels/estimate.h")


class Elementwise(NamedTuple):
    """An operation to apply to each residue."""

    operation: Operation
    exponent: int = 0
    exponents: Array | None = None
    """For a power, this is `Moduli.reduce_exponent` of the exponent, on the device."""


class Run(NamedTuple):
    """Consecutive items of two operands, which are residues or matrices of them.

    The whole arrays have `per_prime` items for each prime, and these begin at number `first`.
    """

    moduli: Moduli
    first: int
    per_prime: int
    left: Array
    right: Array
    fault: Array


class Batch(NamedTuple):
    """The inputs of some walks, on the device that will run them."""

    n_walks: int
    per_walk: Limbs
    shared: Limbs

    def arguments(self, snapshots: tuple[int, int]) -> dict[str, object]:
        """Give the inputs and the snapshots' depths, under the names that walk kernels use."""
        return {
            "walk_inputs": self.per_walk.words,
            "walk_limbs": self.per_walk.width,
            "walk_signed": int(self.per_walk.signed),
            "shared_inputs": self.shared.words,
            "shared_limbs": self.shared.width,
            "first_snapshot": snapshots[0],
            "second_snapshot": snapshots[1],
        }


class Products(NamedTuple):
    """Where a batch of walks writes its matrices, as [prime][walk][entry]."""

    residues: Array
    stride: int
    """This is the distance between primes, in words."""
    pole_masks: Array
    """These start as zeros. Bits 0, 1 and 2 of a walk's mask say that it divided by zero before its
    first snapshot, its second snapshot and its end."""


class Scores(NamedTuple):
    """Where a batch of walks writes its scores, as [snapshot][walk]."""

    log_norms: Array
    ratios: Array
    stride: int
    """This is the distance between snapshots, in scores."""
    pole_masks: Array
    """These are read, from the batch's `Products`."""
    inaccurate: Array
    """These start as zeros. Bit i of a walk's word says that rounding may have spoilt its scores at
    snapshot i."""


class Backend(Protocol):
    """Residue arithmetic on one device.

    All arrays are contiguous, not empty, and on that device. `fault` is one word, which a method
    sets to 1 if it reads a residue that is not below its prime.
    """

    max_decoded_primes: int = MAX_PRIMES
    """`decode` takes no more primes than this. Longer bases go to a product tree on the host."""
    max_product_bits: float = math.inf
    """Products of integer matrices whose entries are longer than this are faster by FLINT."""
    product_bytes: int | None = None
    """A run of such products is fastest with this much memory. None stands for the usual amount."""
    min_lanes: int = 0
    """It takes this many pairs of a walk and a prime to keep the device busy."""

    def elementwise(self, task: Elementwise, run: Run, target: Array | None) -> None:
        """Apply an operation to flat arrays, or with no target only check them.

        An operation with one operand gets it as both `left` and `right`. The target may be an
        operand. A negative power of zero is a fault too.
        """

    def matmul(self, run: Run, product: Array) -> None:
        """Multiply two stacks of matrices."""

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        """Fill each column with the residues of a number."""

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        """Fill each row of `limbs`, of length `moduli.n_limbs`, with the integer of a column."""

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        """Fill each column of `digits` with the mixed-radix digits of a column of residues."""

    def estimate(
        self, moduli: Moduli, quantity: Quantity, digits: list[Array], results: Array
    ) -> None:
        """Compute a quantity for each column of `digits`: two tables for a ratio, and else one."""

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, products: Products, alive: Array
    ) -> None:
        """Multiply out each walk. One that divides by zero gets zeros, and is not `alive`."""

    def score(self, route: Route, batch: Batch, scores: Scores) -> None:
        """Estimate each walk's scores at both snapshots."""

    def wait(self) -> None:
        """Wait for the work that has been queued, if the device has a queue."""
        return
