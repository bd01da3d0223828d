"""What every back end of residue arithmetic provides, and the records that it is given."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

from modulon.bigint.limbs import Limbs
from modulon.device import headers
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.device.staging import Columns
from modulon.rns.moduli import Moduli
from modulon.rns.programs.bytecode import Program
from modulon.rns.programs.circuit import Recurrence
from modulon.rns.programs.lowering import lower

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

    moduli: Moduli
    operation: Operation
    exponent: int = 0
    exponents: Array | None = None
    """For a power, this is `Moduli.reduce_exponent` of the exponent, on the device."""


class Position(NamedTuple):
    """The place of a run of items in a flat array that has `per_prime` items for each prime."""

    first: int
    per_prime: int


class Route(NamedTuple):
    """What all the walks of a call have in common."""

    program: Program
    constants: tuple[int, ...]
    direction: list[int]
    depth: int
    snapshots: tuple[int, int]

    def code(self, *, exact: bool) -> Recurrence:
        """The program as straight-line code, for residues if `exact` and else for floats."""
        return lower(self.program, self.constants, self.depth, exact)


class Batch(NamedTuple):
    """The inputs of some walks, on the device that will run them."""

    device: Device
    n_walks: int
    per_walk: Limbs
    shared: Limbs

    @property
    def arguments(self) -> dict[str, object]:
        """The inputs under the names that every walk kernel gives them."""
        return {
            "walk_inputs": self.per_walk.words,
            "walk_limbs": self.per_walk.width,
            "walk_signed": int(self.per_walk.signed),
            "shared_inputs": self.shared.words,
            "shared_limbs": self.shared.width,
        }


class Backend(Protocol):
    """Residue arithmetic on one device.

    All arrays are contiguous, not empty, and on that device. `fault` is one word, which a method
    sets to 1 if it reads a residue that is not below its prime.
    """

    max_decoded_primes: int
    """`decode` takes no more primes than this. Longer bases go to a product tree on the host."""
    max_product_bits: float
    """Products of integer matrices whose entries are longer than this are faster by FLINT."""
    product_bytes: int | None
    """A run of such products is fastest with this much memory. None stands for the usual amount."""
    min_lanes: int
    """It takes this many pairs of a walk and a prime to keep the device busy."""

    def elementwise(
        self,
        task: Elementwise,
        position: Position,
        left: Array,
        right: Array,
        target: Array | None,
        fault: Array,
    ) -> None:
        """Apply an operation to flat arrays, or with no target only check them.

        An operation with one operand gets it as both `left` and `right`. The target may be an
        operand. A negative power of zero is a fault too.
        """

    def matmul(
        self,
        moduli: Moduli,
        position: Position,
        left: Array,
        right: Array,
        product: Array,
        fault: Array,
    ) -> None:
        """Multiply two stacks of matrices. The items that `position` counts are matrices."""

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        """Fill each column with the residues of a number."""

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        """Fill each row of `limbs`, of length `moduli.n_limbs`, with the integer of a column."""

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        """Fill each column of `digits` with the mixed-radix digits of a column of residues."""

    def estimate(
        self,
        moduli: Moduli,
        quantity: Quantity,
        operands: Iterable[Columns],
        results: Array,
        fault: Array,
    ) -> None:
        """Compute a quantity for each column. A ratio has two operands, and the others one."""

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, residues: Columns, alive: Array
    ) -> Array:
        """Write each walk's matrix to consecutive columns, and return a pole mask for each walk.

        Bits 0, 1 and 2 of a mask say that the walk divided by zero before its first snapshot, its
        second snapshot and its end. Such a walk gets zeros, and is not `alive`.
        """

    def score(
        self, route: Route, batch: Batch, pole_masks: Array, log_norms: Columns, ratios: Columns
    ) -> Array:
        """Write a row of each score for each snapshot, and return a word for each walk.

        Bit i of that word is set if rounding may have spoilt the walk's scores in row i.
        """

    def wait(self) -> None:
        """Wait for the work that has been queued."""
