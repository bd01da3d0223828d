"""Programs that compute a square matrix of rational functions, one register at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TypeVar

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.bigint.limbs import bit_length, read_sequence
from modulon.bigint.printing import printable
from modulon.device import arrays
from modulon.errors import InputError, InputTypeError
from modulon.rns.tree import ProductTree


class OpCodes(IntEnum):
    """What an instruction writes to register `dst`; `a` and `b` are registers unless indices."""

    NOP = 0  # nothing
    LOAD_X = 1  # x[a]
    LOAD_C = 2  # constant number a
    ADD = 3  # a + b
    SUB = 4  # a - b
    MUL = 5  # a * b
    NEG = 6  # -a
    POW2 = 7  # a ** 2
    POW3 = 8  # a ** 3
    INV = 9  # 1 / a
    MULINV = 10  # a / b
    COPY = 11  # a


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


def _index(value: Any, name: str, least: int) -> int:
    number = whole_number(value, name, least)
    if number >= 2**64:
        raise InputError(f"{name} is {shown(number)}; it must be below 2**64")
    return number


@dataclass(frozen=True)
class Instruction:
    """`dst = op(a, b)`. Operands that `op` does not use are ignored."""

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
    def __add__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __neg__(self) -> Any: ...


Number = TypeVar("Number", bound=_Number)


@dataclass(frozen=True, eq=False)
class Program:
    """An `m` x `m` matrix in `dim` variables, checked when it is made and immutable afterwards.

    `out_reg` names the register of each entry, row by row, and `n_reg` counts the registers; there
    is no limit to it. `const_values` is a list of integers of any size and sign, or a table with
    a row per prime. Equal rows are read as those integers, unreduced. Rows that differ are read as
    residues, and stand for the integers of least magnitude that have them.
    """

    m: int
    dim: int
    instructions: Sequence[Instruction]
    out_reg: Sequence[int]
    n_reg: int
    const_values: Any = ()

    def __post_init__(self) -> None:
        settled = {
            "m": _index(self.m, "m", 1),
            "dim": _index(self.dim, "dim", 0),
            "n_reg": _index(self.n_reg, "n_reg", 1),
            "instructions": read_sequence(self.instructions, "instructions"),
            "out_reg": tuple(
                _index(r, "an output register", 0) for r in read_sequence(self.out_reg, "out_reg")
            ),
            "const_values": _constant_table(self.const_values),
        }
        for name, value in settled.items():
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
                if fault := self._fault(instruction, written):
                    raise InputError(f"instruction {index} ({instruction}) {fault}")
                written.add(instruction.dst)
        for register in self.out_reg:
            if register not in written:
                raise InputError(f"output register r{register} was never set")

    def _fault(self, instruction: Instruction, written: set[int]) -> str | None:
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


def _constant_table(values: Any) -> Any:
    """A read-only table of at least one row: uint32 if everything fits, else Python integers."""
    table = np.atleast_2d(arrays.objects(values, "const_values"))
    if table.ndim != 2 or len(table) == 0:
        raise InputError(f"const_values must be a list or a row per prime, not shape {table.shape}")
    numbers = [whole_number(value, "a constant") for value in table.flat]
    dtype = np.uint32 if all(0 <= n < 2**32 for n in numbers) else object
    table = np.array(numbers, dtype=dtype).reshape(table.shape)
    table.flags.writeable = False
    return printable(table, bit_length(table))


def constants(program: Program, primes: Sequence[int]) -> list[int]:
    """The integers that the program's constant table stands for in a basis of `primes`."""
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
    return values


def interpret(
    program: Program,
    x: Sequence[Number],
    constant_values: Sequence[Number],
    invert: Callable[[Number], Number],
) -> list[Number]:
    """The entries of the matrix, row by row, in whatever arithmetic the arguments have."""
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
    """The program as text: its sizes, its constants, a line per instruction and the outputs."""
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
