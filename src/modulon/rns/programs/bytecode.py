"""Programs that compute a square matrix of rational functions, one register at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self, TypeVar

import numpy as np

from modulon.arguments import sequence, whole_number
from modulon.bigint.limbs import bit_length
from modulon.bigint.printing import printable
from modulon.device import arrays
from modulon.device.array_types import ArrayLike, HostArray
from modulon.errors import InputError, InputTypeError
from modulon.rns.product_tree import ProductTree


class OpCodes(IntEnum):
    """The operations of an `Instruction`, numbered as in RNS-ROCm.

    Each writes register `dst`. ``LOAD_X`` reads coordinate `a` of the point, and ``LOAD_C`` reads
    constant number `a`. ``ADD``, ``SUB``, ``MUL`` and ``MULINV`` (a quotient) combine registers `a`
    and `b`. ``NEG``, ``POW2``, ``POW3``, ``INV`` and ``COPY`` give the negative, square, cube,
    reciprocal and value of register `a`. ``NOP`` does nothing.
    """

    NOP = 0
    LOAD_X = 1
    LOAD_C = 2
    ADD = 3
    SUB = 4
    MUL = 5
    NEG = 6
    POW2 = 7
    POW3 = 8
    INV = 9
    MULINV = 10
    COPY = 11


_BINARY = {OpCodes.ADD, OpCodes.SUB, OpCodes.MUL, OpCodes.MULINV}
_LOADS = {OpCodes.LOAD_X, OpCodes.LOAD_C}
_SPELLING = {
    OpCodes.LOAD_X: "x[{a}]",
    OpCodes.LOAD_C: "const[{a}]",
    OpCodes.ADD: "r{a} + r{b}",
    OpCodes.SUB: "r{a} - r{b}",
    OpCodes.MUL: "r{a} * r{b}",
    OpCodes.NEG: "-r{a}",
    OpCodes.POW2: "sqr(r{a})",
    OpCodes.POW3: "cube(r{a})",
    OpCodes.INV: "inv(r{a})",
    OpCodes.MULINV: "r{a} / r{b}",
    OpCodes.COPY: "r{a}",
}


def _index(value: object, name: str, least: int) -> int:
    return whole_number(value, name, least, 2**64 - 1)


@dataclass(frozen=True)
class Instruction:
    """One line of a `Program`, which sets register `dst` to ``op(a, b)``.

    Parameters
    ----------
    op : OpCodes or int
        The operation.
    dst : int
        The register to write.
    a, b : int
        The operands, as `OpCodes` describes them. Those that `op` does not use are ignored.

    Raises
    ------
    ValueError
        If the opcode is unknown, or a number is negative.

    Examples
    --------
    >>> print(Instruction(OpCodes.ADD, 2, 0, 1))
    r2 = r0 + r1
    """

    op: int
    dst: int
    a: int
    b: int = 0

    def __post_init__(self) -> None:
        for name in ("op", "dst", "a", "b"):
            object.__setattr__(self, name, _index(getattr(self, name), name, 0))
        if self.op >= len(OpCodes):
            raise InputError(f"unknown opcode {self.op}: opcodes run from 0 to {len(OpCodes) - 1}")
        object.__setattr__(self, "op", OpCodes(self.op))

    def __str__(self) -> str:
        if self.op == OpCodes.NOP:
            return "nop"
        return f"r{self.dst} = " + _SPELLING[OpCodes(self.op)].format(a=self.a, b=self.b)


class _Number(Protocol):
    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...


Number = TypeVar("Number", bound=_Number)


@dataclass(frozen=True, eq=False, init=False)
class Program:
    """A square matrix of rational functions, as instructions that compute its entries.

    A program is checked when it is made, and cannot be changed. Its arguments are its attributes.

    Parameters
    ----------
    m : int
        The number of rows and of columns.
    dim : int
        The number of variables.
    instructions : sequence of Instruction
        The code, which runs once from first to last.
    out_reg : sequence of int
        The register that holds each of the ``m * m`` entries at the end, row by row.
    n_reg : int
        The number of registers. There is no limit to it.
    const_values : array_like
        A list of integers of any size and sign, or a table with a row for each prime. Equal rows
        are read as those integers, unreduced. Rows that differ are read as residues, and stand for
        the integers of least magnitude that have them.

    Raises
    ------
    ValueError
        If an instruction or output names a register that was never set, or anything out of range.

    Examples
    --------
    >>> square = [Instruction(OpCodes.LOAD_X, 0, 0), Instruction(OpCodes.POW2, 1, 0)]
    >>> Program(m=1, dim=1, instructions=square, out_reg=[1], n_reg=2).out_reg
    (1,)
    """

    m: int
    dim: int
    instructions: tuple[Instruction, ...]
    out_reg: tuple[int, ...]
    n_reg: int
    const_values: HostArray

    def __init__(
        self,
        m: int,
        dim: int,
        instructions: Sequence[Instruction],
        out_reg: Sequence[int],
        n_reg: int,
        const_values: ArrayLike = (),
    ) -> None:
        fields = {
            "m": _index(m, "m", 1),
            "dim": _index(dim, "dim", 0),
            "n_reg": _index(n_reg, "n_reg", 1),
            "instructions": sequence(instructions, "instructions"),
            "out_reg": tuple(
                _index(r, "an output register", 0) for r in sequence(out_reg, "out_reg")
            ),
            "const_values": _constant_table(const_values),
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        if len(self.out_reg) != self.m**2:
            raise InputError(
                f"a {self.m} x {self.m} matrix needs {self.m**2} output registers, "
                f"not {len(self.out_reg)}"
            )
        written: set[int] = set()
        for index, instruction in enumerate(self.instructions):
            if not isinstance(instruction, Instruction):
                raise InputTypeError(
                    f"instruction {index} is a {type(instruction).__name__}, not an Instruction"
                )
            if instruction.op != OpCodes.NOP:
                if mistake := self._mistake(instruction, written):
                    raise InputError(f"instruction {index} ({instruction}) {mistake}")
                written.add(instruction.dst)
        for register in self.out_reg:
            if register not in written:
                raise InputError(f"output register r{register} was never set")

    def _mistake(self, instruction: Instruction, written: set[int]) -> str | None:
        op, a, b = instruction.op, instruction.a, instruction.b
        if instruction.dst >= self.n_reg:
            return f"writes r{instruction.dst}, but n_reg is {self.n_reg}"
        if op == OpCodes.LOAD_X and a >= self.dim:
            return f"reads x[{a}], but dim is {self.dim}"
        if op == OpCodes.LOAD_C and a >= self.const_values.shape[1]:
            return f"reads const[{a}], but there are {self.const_values.shape[1]} constants"
        for register in () if op in _LOADS else (a, b) if op in _BINARY else (a,):
            if register not in written:
                return f"reads r{register}, which was never set"
        return None


def require_program(program: object) -> None:
    if not isinstance(program, Program):
        raise InputTypeError(f"program must be an rns.Program, not {type(program).__name__}")


def _constant_table(values: ArrayLike) -> HostArray:
    """Make a read-only table with at least one row, of uint32 if all fit or else of integers."""
    table = np.atleast_2d(arrays.objects(values, "const_values"))
    if table.ndim != 2 or len(table) == 0:
        raise InputError(f"const_values must be a list or a row per prime, not shape {table.shape}")
    numbers = [whole_number(value, "a constant") for value in table.flat]
    dtype = np.uint32 if all(0 <= n < 2**32 for n in numbers) else object
    table = np.array(numbers, dtype=dtype).reshape(table.shape)
    table.flags.writeable = False
    return printable(table, bit_length(table))


def constants(program: Program, primes: Sequence[int]) -> tuple[int, ...]:
    """Find the integers that the program's constant table stands for in a basis of `primes`."""
    table = program.const_values
    values: list[int] = table[0].tolist()
    differing = np.flatnonzero((table != table[0]).any(axis=0)).tolist()
    if differing:
        if len(table) != len(primes):
            raise InputError(
                f"const_values holds residues for {len(table)} primes, "
                f"but the basis has {len(primes) or 'not been given'}"
            )
        tree = ProductTree(primes)
        for column in differing:
            values[column] = tree.combine(table[:, column].tolist(), signed=True)
    return tuple(values)


def interpret(
    program: Program,
    x: Sequence[Number],
    constant_values: Sequence[Number],
    invert: Callable[[Number], Number],
) -> list[Number]:
    """Compute the entries of the matrix, row by row, in whatever arithmetic the arguments have."""
    r: dict[int, Number] = {}
    for instruction in program.instructions:
        dst, a, b = instruction.dst, instruction.a, instruction.b
        match instruction.op:
            case OpCodes.LOAD_X:
                r[dst] = x[a]
            case OpCodes.LOAD_C:
                r[dst] = constant_values[a]
            case OpCodes.ADD:
                r[dst] = r[a] + r[b]
            case OpCodes.SUB:
                r[dst] = r[a] - r[b]
            case OpCodes.MUL:
                r[dst] = r[a] * r[b]
            case OpCodes.NEG:
                r[dst] = -r[a]
            case OpCodes.POW2:
                r[dst] = r[a] * r[a]
            case OpCodes.POW3:
                r[dst] = r[a] * r[a] * r[a]
            case OpCodes.INV:
                r[dst] = invert(r[a])
            case OpCodes.MULINV:
                r[dst] = r[a] * invert(r[b])
            case OpCodes.COPY:
                r[dst] = r[a]
    return [r[register] for register in program.out_reg]


def disassemble(prog: Program) -> str:
    """Show a program as text.

    Parameters
    ----------
    prog : Program

    Returns
    -------
    str
        Its sizes, its constants, a line for each instruction, and its output registers.

    Examples
    --------
    >>> print(disassemble(Program(1, 1, [Instruction(OpCodes.LOAD_X, 0, 0)], [0], 1)))
    Program: m=1, dim=1, n_reg=1
    Constants: []
        0: r0 = x[0]
    Output registers:
      [r0]
    """
    from flint import fmpz  # Unlike int, it prints at any length.

    require_program(prog)
    first = ", ".join(str(fmpz(value)) for value in prog.const_values[0].tolist())
    uniform = (prog.const_values == prog.const_values[0]).all()
    rows = [prog.out_reg[i : i + prog.m] for i in range(0, prog.m**2, prog.m)]
    return "\n".join(
        [
            f"Program: m={prog.m}, dim={prog.dim}, n_reg={prog.n_reg}",
            f"Constants: [{first}]" + ("" if uniform else " modulo the first prime"),
            *(f"{index:5}: {instruction}" for index, instruction in enumerate(prog.instructions)),
            "Output registers:",
            *("  [" + ", ".join(f"r{register}" for register in row) + "]" for row in rows),
        ]
    )
