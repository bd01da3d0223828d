"""The variants of the GPU kernels, and which of them a card gets."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

WARP = 32
TILE_BLOCKS = 256
"""The blocks that a warp takes at a time."""
TWEAK_SPACING = 256
"""XTS's kernel is given the tweak of one block in this many, and works out the rest."""
MODES = ("ecb", "ctr", "cbc", "cfb", "xts")
"""In the order of parallel.cu's numbers."""

# Shared memory in words, as engine.cuh, counter.cu, ghash.cu and ghash_tensor.cu lay it out.
_TABLE_WORDS = 256 * WARP
_ENGINE_WORDS = 32 * 14 + 4
_CACHE_WORDS = 4 * 4 * 256
_HASH_TABLE_WORDS = 4 * 256 * 16
_HASH_MATRIX_WORDS = 2 * 4 * 4 * 128
_HELPER_THREADS = 128
_HELPERS = Program(
    "aes/kernels/helpers.cu", {"THREADS": _HELPER_THREADS, "TWEAK_SPACING": TWEAK_SPACING}
)


@dataclass(frozen=True)
class Group:
    """The make-up of a group of threads."""

    table_warps: int
    sliced_warps: int
    resident: int
    """Groups on a multiprocessor."""

    @property
    def threads(self) -> int:
        return WARP * (self.table_warps + self.sliced_warps)


BITSLICED = Group(0, 4, resident=4)
# The same warps in one group run 8% faster on Hopper. OpenCL promises no group so large.
WIDE_BITSLICED = Group(0, 16, resident=1)
HYBRID = Group(12, 4, resident=1)
SERIAL_TABLES = Group(32, 0, resident=1)
_HASH_BY_TABLE = "ghash.table", Group(32, 0, resident=1), _HASH_TABLE_WORDS
_HASH_BY_PRODUCTS = "ghash.products", Group(0, 4, resident=8), 0
_TENSOR_HASH = Group(0, 12, resident=1)  # 16 warps lack the registers to keep loads in flight
_TENSOR_HASH_TWIN = Group(0, 1, resident=1)


def table_count(gpu: Gpu) -> int:
    """How many AES tables a card has room for, or 0 where lookups could betray the key.

    They are free of conflicts given 32 banks that serve warps of 32, which only CUDA promises.
    """
    return _tables_in(gpu.max_shared_bytes) if gpu.kind == "cuda" else 0


def has_binary_tensor_cores(target: Target) -> bool:
    """Whether the card multiplies matrices of bits, with AND, in one instruction.

    For Blackwell the compiler accepts the instruction, and calls a subroutine in its place.
    """
    return 80 <= target.capability < 100


@cache
def _tables_in(shared_bytes: int) -> int:
    room = (shared_bytes // 4 - _ENGINE_WORDS - _CACHE_WORDS) // _TABLE_WORDS
    return max(count for count in (0, 1, 2, 4) if count <= max(room, 0))


class Kernel:
    """A kernel that loops over its work from a grid that just fills the card."""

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
        self.program = Program(
            f"aes/kernels/{file}", {**sizes, "SHARED_WORDS": shared_words, **defines}
        )
        self.program.label = f"aes.{label}"

    def resident_warps(self, gpu: Gpu) -> int:
        """The warps that run at once."""
        return gpu.multiprocessors * self.group.resident * self.group.threads // WARP

    def launch(self, gpu: Gpu, warps: int, *arguments: object, record: bool = True) -> None:
        """Run on work that could keep `warps` warps busy."""
        fitting = gpu.group_limit(self.program, self.name) // WARP
        if 0 < fitting < self.group.sliced_warps:  # an OpenCL driver's limit for this kernel
            smaller = Group(0, 1 << fitting.bit_length() - 1, self.group.resident)
            self._regrouped(smaller).launch(gpu, warps, *arguments, record=record)
            return
        groups = min(warps, gpu.multiprocessors * self.group.resident)
        options = self.program, self.name, groups, self.group.threads
        gpu.launch(*options, *arguments, shared_bytes=self.shared_bytes, record=record)


def _cipher_kernel(
    file: str, name: str, mode: str, group: Group, tables: int, spare_words: int, **defines: int
) -> Kernel:
    design = "bitsliced" if not tables else "hybrid" if group.sliced_warps else "tables"
    words = tables * _TABLE_WORDS + _ENGINE_WORDS + spare_words
    warps = {"TABLE_WARPS": group.table_warps, "TABLES": max(tables, 1)}
    return Kernel(file, name, f"{mode}.{design}", group, words, **warps, **defines)


def _parallel_group(tables: int, cuda: bool) -> Group:
    return HYBRID if tables else WIDE_BITSLICED if cuda else BITSLICED


@cache
def parallel(mode: str, inverse: bool, tables: int, cuda: bool) -> Kernel:
    defines = {"MODE": MODES.index(mode), "INVERSE": inverse, "TWEAK_SPACING": TWEAK_SPACING}
    group = _parallel_group(tables, cuda)
    return _cipher_kernel("parallel.cu", "crypt_blocks", mode, group, tables, 0, **defines)


@cache
def cached_counter(tables: int, cuda: bool) -> Kernel:
    group = _parallel_group(tables, cuda)
    return _cipher_kernel("counter.cu", "cached_ctr", "ctr", group, tables, _CACHE_WORDS)


@cache
def serial(tables: int) -> Kernel:
    group, blocks = (SERIAL_TABLES, 1) if tables else (BITSLICED, 8)
    options = "serial.cu", "crypt_chains", "serial", group, tables, 0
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
    return Fold(Kernel("ghash_tensor.cu", "fold", "ghash.tensor", group, _HASH_MATRIX_WORDS), 16)


@cache
def finish_tags() -> Kernel:
    return Kernel("ghash.cu", "finish_tags", *_HASH_BY_PRODUCTS, HASH_TABLE=False)


def run_helper(name: str, count: int, target: DeviceArray, *arguments: object) -> None:
    """Run a kernel of helpers.cu on `count` threads."""
    groups = groups_for(count, _HELPER_THREADS)
    target.device.launch(_HELPERS, name, groups, _HELPER_THREADS, target, *arguments, record=False)


def programs(target: Target) -> list[Program]:
    shared_bytes = 64 << 10 if target.capability < 80 else 227 << 10
    kernels, cuda = [fold(False).kernel], target.backend == "cuda"
    if cuda:
        kernels.append(
            (tensor_fold(True) if has_binary_tensor_cores(target) else fold(True)).kernel
        )
    for tables in (0, _tables_in(shared_bytes)) if cuda else (0,):
        kernels += [parallel(mode, False, tables, cuda) for mode in ("ecb", "ctr", "cfb", "xts")]
        kernels += [parallel(mode, True, tables, cuda) for mode in ("ecb", "cbc", "xts")]
        kernels += [cached_counter(tables, cuda), serial(tables)]
    return [_HELPERS, *(kernel.program for kernel in kernels)]
