"""The variants of the GPU kernels, and which of them a GPU gets."""

from functools import cache
from typing import NamedTuple

from modulon.aes.backends.key import CONSTANTS, Key
from modulon.aes.backends.protocol import Mode
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target

WARP = CONSTANTS["WARP"]
TILE_BLOCKS = WARP * CONSTANTS["SLICED_BLOCKS"]
"""A warp takes this many blocks at a time."""

# Shared memory, in words.
_TABLE_WORDS, _CACHE_WORDS = CONSTANTS["TABLE_WORDS"], CONSTANTS["CTR_CACHE_WORDS"]
_CIPHER_WORDS = CONSTANTS["KEY_MASK_WORDS"] + CONSTANTS["NEXT_TILE_WORDS"]

# The programs whose kernels give each item a thread of its own.
COLUMNS, COUNTERS_AND_TAGS, UNIFORM_INTEGERS, XTS_STEPS = _ITEM_PROGRAMS = [
    Program(f"aes/kernels/{name}.cu", {"THREADS": 128})
    for name in ("columns", "counters_and_tags", "uniform_integers", "xts_steps")
]


class Group(NamedTuple):
    """How many warps of a group use tables, and how many do not."""

    table_warps: int
    sliced_warps: int
    resident: int
    """A multiprocessor runs this many groups at once."""

    @property
    def threads(self) -> int:
        return WARP * (self.table_warps + self.sliced_warps)


BITSLICED = Group(0, 4, resident=4)
# The same warps in one group run 8% faster on Hopper. OpenCL promises no group so large.
WIDE_BITSLICED = Group(0, 16, resident=1)
HYBRID = Group(12, 4, resident=1)
SERIAL_TABLES = Group(32, 0, resident=1)
_HASH_BY_TABLE = "ghash.table", Group(32, 0, resident=1), CONSTANTS["HASH_TABLE_WORDS"]
_HASH_BY_PRODUCTS = "ghash.products", Group(0, 4, resident=8), 0
_TENSOR_HASH = Group(0, 12, resident=1)  # 16 warps lack the registers to keep loads in flight
_TENSOR_HASH_TWIN = Group(0, 1, resident=1)


def table_count(gpu: Gpu) -> int:
    """How many AES tables a GPU has room for, or 0 where lookups could betray the key.

    They are free of conflicts given 32 banks that serve warps of 32, which only CUDA promises.
    """
    return _tables_in(gpu.max_shared_bytes) if gpu.kind == "cuda" else 0


def tables_for(key: Key, gpu: Gpu) -> int:
    """How many AES tables the kernels use with this key: none, unless its owner asked for them."""
    return 0 if key.bitsliced else table_count(gpu)


def has_binary_tensor_cores(target: Target) -> bool:
    """Whether the GPU multiplies matrices of bits, with AND, in one instruction.

    For Blackwell the compiler accepts the instruction, and calls a subroutine in its place.
    """
    return 80 <= target.capability < 100


@cache
def _tables_in(shared_bytes: int) -> int:
    room = (shared_bytes // 4 - _CIPHER_WORDS - _CACHE_WORDS) // _TABLE_WORDS
    return max(count for count in (0, 1, 2, 4) if count <= max(room, 0))


class Kernel:
    """A kernel that loops over its work from a grid that just fills the GPU."""

    def __init__(
        self, file: str, name: str, label: str, group: Group, shared_words: int, **defines: int
    ) -> None:
        self.name = name
        self._regrouped = cache(
            lambda other: Kernel(file, name, label, other, shared_words, **defines)
        )
        self.group = group
        self.shared_bytes = 4 * shared_words
        sizes = {"THREADS": group.threads, "RESIDENT_GROUPS": group.resident}
        sizes["SHARED_WORDS"] = shared_words
        self.program = Program(f"aes/kernels/{file}", sizes | defines)
        self.program.label = f"aes.{label}"

    def resident_warps(self, gpu: Gpu) -> int:
        """Count the warps that run at once."""
        return gpu.multiprocessors * self.group.resident * self.group.threads // WARP

    def launch(self, gpu: Gpu, warps: int, record: bool = True, /, **arguments: object) -> None:
        """Launch the kernel on work that could keep `warps` warps busy."""
        fitting = gpu.group_limit(self.program, self.name) // WARP
        if 0 < fitting < self.group.sliced_warps:  # an OpenCL driver's limit for this kernel
            smaller = Group(0, 1 << fitting.bit_length() - 1, self.group.resident)
            self._regrouped(smaller).launch(gpu, warps, record, **arguments)
            return
        groups = min(warps, gpu.multiprocessors * self.group.resident)
        options = self.program, self.name, groups, self.group.threads
        gpu.launch(*options, shared_bytes=self.shared_bytes, record=record, **arguments)


def _cipher_kernel(
    file: str, name: str, label: str, tables: int, group: Group, cache_words: int = 0, **more: int
) -> Kernel:
    design = "bitsliced" if not tables else "hybrid" if group.sliced_warps else "tables"
    words = tables * _TABLE_WORDS + _CIPHER_WORDS + cache_words
    defines = {"TABLE_WARPS": group.table_warps, "TABLES": max(tables, 1), **more}
    return Kernel(file, name, f"{label}.{design}", group, words, **defines)


def _parallel_group(tables: int, cuda: bool) -> Group:
    return HYBRID if tables else WIDE_BITSLICED if cuda else BITSLICED


@cache
def parallel(mode: Mode, inverse: bool, tables: int, cuda: bool) -> Kernel:
    group, label = _parallel_group(tables, cuda), mode.name.lower()
    defines = {"MODE": int(mode), "INVERSE": inverse}
    return _cipher_kernel("modes_parallel.cu", "crypt_blocks", label, tables, group, **defines)


@cache
def cached_ctr(tables: int, cuda: bool) -> Kernel:
    group = _parallel_group(tables, cuda)
    return _cipher_kernel("modes_cached_ctr.cu", "cached_ctr", "ctr", tables, group, _CACHE_WORDS)


@cache
def serial(tables: int) -> Kernel:
    group, blocks = (SERIAL_TABLES, 1) if tables else (BITSLICED, CONSTANTS["SLICED_BLOCKS"])
    options = "modes_serial.cu", "encrypt_chains", "serial", tables, group
    return _cipher_kernel(*options, BLOCKS=blocks)


class Fold(NamedTuple):
    """A kernel that shortens messages and keeps their GHASH."""

    kernel: Kernel
    lanes_per_warp: int


@cache
def fold(by_table: bool) -> Fold:
    options = _HASH_BY_TABLE if by_table else _HASH_BY_PRODUCTS
    return Fold(Kernel("ghash.cu", "fold", *options, HASH_TABLE=by_table), WARP)


@cache
def tensor_fold(cuda: bool) -> Fold:
    group = _TENSOR_HASH if cuda else _TENSOR_HASH_TWIN
    words = 2 * CONSTANTS["HASH_MATRIX_WORDS"]
    kernel = Kernel("ghash_tensor.cu", "fold", "ghash.tensor", group, words)
    return Fold(kernel, CONSTANTS["TILE_ROWS"])


@cache
def finish_tags() -> Kernel:
    return Kernel("ghash.cu", "finish_tags", *_HASH_BY_PRODUCTS, HASH_TABLE=False)


def programs(target: Target) -> list[Program]:
    shared_bytes = 64 << 10 if target.capability < 80 else 227 << 10
    kernels, cuda = [fold(False).kernel], target.backend == "cuda"
    if cuda:
        long_fold = tensor_fold(True) if has_binary_tensor_cores(target) else fold(True)
        kernels.append(long_fold.kernel)
    forward, inverse = (Mode.ECB, Mode.CTR, Mode.CFB, Mode.XTS), (Mode.ECB, Mode.CBC, Mode.XTS)
    for tables in (0, _tables_in(shared_bytes)) if cuda else (0,):
        kernels += [parallel(mode, False, tables, cuda) for mode in forward]
        kernels += [parallel(mode, True, tables, cuda) for mode in inverse]
        kernels += [cached_ctr(tables, cuda), serial(tables)]
    return [*_ITEM_PROGRAMS, *(kernel.program for kernel in kernels)]
