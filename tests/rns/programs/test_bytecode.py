import numpy as np
import pytest
import sympy
from sympy.abc import x, y

from modulon import rns
from modulon.rns import Basis, Instruction, OpCodes, Program

BASIS = Basis.standard(3)


def residues_of(matrix):
    return [
        [[entry.p * pow(entry.q, -1, p) % p for entry in row] for row in matrix.tolist()]
        for p in BASIS.primes
    ]


def test_every_opcode(device):
    lines = [(OpCodes.NOP, 99, 99), (OpCodes.LOAD_X, 0, 0), (OpCodes.LOAD_C, 1, 0)]
    lines += [(op, op - 1, 0, 1) for op in range(OpCodes.ADD, OpCodes.COPY + 1)]
    program = Program(3, 1, [Instruction(*line) for line in lines], range(2, 11), 11, [-(2**80)])
    residues, alive = rns.evaluate(program, [[-7], [0]], BASIS, device=device)
    a, b = sympy.Integer(-7), -(2**80)
    expected = sympy.Matrix(3, 3, [a + b, a - b, a * b, -a, a**2, a**3, 1 / a, a / b, a])
    assert residues[:, 0].tolist() == residues_of(expected)
    assert alive.tolist() == [True, False]
    assert not residues[:, 1].any()


@pytest.mark.parametrize(
    "entries",
    [
        [x**11 - 10**40 * y, sympy.Rational(-3, 7), 0, 1],
        [(x + y) ** 3 / (x - y) ** 2, -1 / (x + 1 / y), x / 2 - y / 3, -x * (x + y) ** -5],
        [-x - y, 2**32 - 1, (1 - x) * (2 - y) * x**6, sympy.Rational(2**70, 3**50) * y],
    ],
)
def test_compiled_matrices(device, entries):
    matrix, points = sympy.Matrix(2, 2, entries), [[3, -5], [2**70, 1]]
    found = rns.evaluate(rns.compile_matrix(matrix, [x, y], K=32), points, BASIS, device=device)
    for b, (u, v) in enumerate(points):
        assert found.residues[:, b].tolist() == residues_of(matrix.subs({x: u, y: v}))


def test_subexpressions_are_shared():
    shared = (x + y + 5) ** 2
    program = rns.compile_matrix([[shared, shared * x], [shared + 5, 1 / shared]], [x, y])
    assert [i.op for i in program.instructions].count(OpCodes.POW2) == 1
    assert program.const_values.tolist() == [[5]]


def test_thousands_of_registers(device):
    count = 1500  # All are live at once.
    lines = [Instruction(OpCodes.LOAD_X, 0, 0)]
    lines += [Instruction(OpCodes.MUL, r, r - 1, 0) for r in range(1, count)]
    lines += [Instruction(OpCodes.ADD, 0, 0, r) for r in range(1, count)]
    found = rns.evaluate(Program(1, 1, lines, [0], 10**12), [[2]], BASIS, device=device)
    assert found.residues.ravel().tolist() == [(2 ** (count + 1) - 2) % p for p in BASIS.primes]


def test_constants_may_be_a_row_of_residues_for_each_prime(device):
    program = Program(1, 0, [Instruction(OpCodes.LOAD_C, 0, 0)], [0], 1, BASIS.encode([-5]))
    walks = rns.walk(program, [[]], [], 3, basis=BASIS, device=device)
    assert walks.integers().tolist() == [[[-125]]]
    assert walks.log_norms[1, 0] == pytest.approx(np.log(125))
    with pytest.raises(ValueError, match="residues for 3 primes"):
        rns.evaluate(program, [[]], Basis.standard(4), device=device)


def test_disassembly():
    assert rns.disassemble(rns.compile_matrix([[0, x**2], [1, 2]], [x])).splitlines() == [
        "Program: m=2, dim=1, n_reg=5",
        "Constants: [0, 1, 2]",
        "    0: r0 = x[0]",
        "    1: r1 = const[0]",
        "    2: r2 = sqr(r0)",
        "    3: r3 = const[1]",
        "    4: r4 = const[2]",
        "Output registers:",
        "  [r1, r2]",
        "  [r3, r4]",
    ]


@pytest.mark.parametrize(
    ("line", "outputs", "message"),
    [
        ((OpCodes.ADD, 1, 0, 2), [1], "reads r2, which was never set"),
        ((OpCodes.NEG, 1, 1), [1], "reads r1, which was never set"),
        ((OpCodes.NOP, 1, 0), [1], "output register r1 was never set"),
        ((OpCodes.COPY, 3, 0), [0], "n_reg is 3"),
        ((OpCodes.LOAD_X, 1, 1), [0], "dim is 1"),
        ((OpCodes.LOAD_C, 1, 0), [0], "there are 0 constants"),
        ((OpCodes.COPY, 1, 0), [0, 1], "needs 1 output"),
        ((OpCodes.COPY, -1, 0), [0], "at least 0"),
        ((12, 1, 0), [0], "unknown opcode"),
    ],
)
def test_bad_programs(line, outputs, message):
    with pytest.raises(ValueError, match=message):
        Program(1, 1, [Instruction(OpCodes.LOAD_X, 0, 0), Instruction(*line)], outputs, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[y]], "not among the symbols"),
        ([[0.5 * x]], "float"),
        ([[sympy.sqrt(x)]], "not a rational function"),
        ([[sympy.pi]], "not a rational function"),
        ([[x / 0]], "not a rational function"),
        ([[x, 1]], "square"),
        ([["x + 1"]], "must be SymPy expressions"),
    ],
)
def test_bad_matrices(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rns.compile_matrix(rows, [x])
