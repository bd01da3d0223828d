"""Compiles a SymPy matrix to bytecode."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from modulon.arguments import sequence
from modulon.errors import InputError, InputTypeError
from modulon.rns.primes import checked_count
from modulon.rns.programs.bytecode import Instruction, OpCodes, Program

if TYPE_CHECKING:
    from sympy import Expr, MatrixBase, Symbol


def compile_matrix(
    matrix: "MatrixBase | Sequence[Sequence[Expr | int]]", symbols: "Sequence[Symbol]", K: int = 1
) -> Program:
    """Compile a square matrix of rational functions to a program.

    Shared subexpressions are computed once, and the program suits every basis.

    Parameters
    ----------
    matrix : sympy.Matrix or list of rows
        The entries. Their constants may be integers of any size, or rationals.
    symbols : sequence of sympy.Symbol
        The variables, in the order of a point's coordinates.
    K : int
        How many times to repeat the row of `const_values`, as RNS-ROCm does. It has no other use.

    Returns
    -------
    Program

    Raises
    ------
    ValueError
        If the matrix is not square, or an entry is not a rational function of the symbols with
        rational coefficients.
    TypeError
        If an entry is not a SymPy expression or an exact number. Text is never evaluated.

    Examples
    --------
    >>> import sympy
    >>> n = sympy.Symbol("n")
    >>> compile_matrix(sympy.Matrix([[0, n**2], [1, 2]]), [n]).out_reg
    (1, 2, 3, 4)
    """
    import sympy

    rows = checked_count(K)
    if isinstance(matrix, sympy.MatrixBase):
        matrix = matrix.tolist()
    if not isinstance(matrix, list | tuple) or not all(isinstance(r, list | tuple) for r in matrix):
        raise InputTypeError(f"matrix must be a SymPy matrix or rows, not {type(matrix).__name__}")
    if not matrix or any(len(row) != len(matrix) for row in matrix):
        lengths = [len(row) for row in matrix]
        raise InputError(
            f"matrix must be square, but its {len(matrix)} rows have {lengths} entries"
        )
    symbols = (symbols,) if isinstance(symbols, sympy.Symbol) else sequence(symbols, "symbols")
    for index, symbol in enumerate(symbols):
        if not isinstance(symbol, sympy.Symbol):
            raise InputTypeError(f"symbols must be SymPy symbols, not {type(symbol).__name__}")
        if symbol in symbols[:index]:
            raise InputError(f"symbol {symbol} is repeated")
    entries = [_expression(entry) for row in matrix for entry in row]

    code = _Code()
    for index, symbol in enumerate(symbols):
        code.known[symbol] = code.emit(OpCodes.LOAD_X, index)
    shared, reduced = sympy.cse(entries, sympy.numbered_symbols(cls=sympy.Dummy), order="none")
    for name, expression in shared:
        code.known[name] = code.register(expression)
    outputs = [code.register(entry) for entry in reduced]
    instructions = [Instruction(op, dst, a, b) for (op, a, b), dst in code.lines.items()]
    constants = [list(code.constants)] * rows
    return Program(len(matrix), len(symbols), instructions, outputs, len(instructions), constants)


def _expression(entry: object) -> "Expr":
    import sympy

    try:
        expression = sympy.sympify(entry, strict=True)  # Strict: text is never evaluated.
    except sympy.SympifyError:
        expression = None
    if not isinstance(expression, sympy.Expr):
        raise InputTypeError(
            f"entries must be SymPy expressions or exact numbers, not {_shown(entry)}"
        )
    return expression


def _shown(entry: object) -> str:
    try:
        return repr(entry)
    except ValueError:  # Python's limit on the digits of an integer
        return f"a {type(entry).__name__} with a very long integer"


class _Code:
    """Instructions in single-assignment form; asking for one twice gives the same register."""

    def __init__(self) -> None:
        self.lines: dict[tuple[OpCodes, int, int], int] = {}
        self.constants: dict[int, int] = {}
        self.known: dict[Expr, int] = {}

    def emit(self, op: OpCodes, a: int, b: int = 0) -> int:
        if op in (OpCodes.ADD, OpCodes.MUL):
            a, b = sorted((a, b))
        return self.lines.setdefault((op, a, b), len(self.lines))

    def register(self, expression: "Expr") -> int:
        if expression not in self.known:
            self.known[expression] = self._translate(expression)
        return self.known[expression]

    def _translate(self, e: "Expr") -> int:
        if _has_minus_sign(e):
            return self.emit(OpCodes.NEG, self.register(-e))
        if e.is_Integer:
            return self.emit(OpCodes.LOAD_C, self.constants.setdefault(int(e), len(self.constants)))
        if e.is_Rational:
            return self.emit(OpCodes.MULINV, *map(self.register, e.as_numer_denom()))
        if e.is_Add:
            first, *rest = sorted(e.args, key=_has_minus_sign)
            total = self.register(first)
            for term in rest:
                op, term = (OpCodes.SUB, -term) if _has_minus_sign(term) else (OpCodes.ADD, term)
                total = self.emit(op, total, self.register(term))
            return total
        if e.is_Mul or (e.is_Pow and e.exp.is_Integer):
            return self._quotient(e.args if e.is_Mul else [e])
        if e.is_Symbol:
            raise InputError(f"the matrix uses {e}, which is not among the symbols")
        if e.is_Float:
            raise InputError(f"{e} is a float: write it as a sympy.Rational")
        raise InputError(f"{_shown(e)} is not a rational function with rational coefficients")

    def _quotient(self, factors: "Sequence[Expr]") -> int:
        above: list[int] = []
        below: list[int] = []
        for factor in factors:
            whole_power = factor.is_Pow and factor.exp.is_Integer
            base, exponent = (factor.base, int(factor.exp)) if whole_power else (factor, 1)
            (above if exponent >= 0 else below).append(self._power(base, abs(exponent)))

        def product(registers: list[int]) -> int:
            return functools.reduce(functools.partial(self.emit, OpCodes.MUL), registers)

        if not below:
            return product(above)
        if not above:
            return self.emit(OpCodes.INV, product(below))
        return self.emit(OpCodes.MULINV, product(above), product(below))

    def _power(self, base: "Expr", exponent: int) -> int:
        if exponent == 0:
            return self.register(base**0)
        result = register = self.register(base)
        bits = bin(exponent)[3:]
        if bits.startswith("1"):
            result, bits = self.emit(OpCodes.POW3, register), bits[1:]
        for bit in bits:
            result = self.emit(OpCodes.POW2, result)
            if bit == "1":
                result = self.emit(OpCodes.MUL, result, register)
        return result


def _has_minus_sign(e: "Expr") -> bool:
    coefficient = e.args[0] if e.is_Mul else e
    return bool(coefficient.is_Rational and coefficient.p < 0)
