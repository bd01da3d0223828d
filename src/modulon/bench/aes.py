"""AES: the GPU kernels, the trip through a GPU, one CPU thread against OpenSSL, and files."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon import aes
from modulon.aes.backends import gpu_variants
from modulon.aes.modes.xts import MAX_UNIT_BYTES
from modulon.bench import aes_files
from modulon.bench.measure import Row, Settings, best, confirm, seconds
from modulon.device import cores, cpu
from modulon.device.array_types import ArrayLike, DeviceArray, ResultArray
from modulon.device.arrays import to_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.device.pipeline import CHUNK_BYTES

KEY, IV, GCM_IV = bytes(range(64)), bytes(range(100, 116)), bytes(range(12))
SECTOR_BYTES = 4096
BITS = (128, 256)
# In GB/s on an H100 or H200, for AES-128 and AES-256.
GPU_TARGETS = {"CTR": (580, 400), "GCM encrypt": (400, 310), "GCM decrypt": (400, 310)}
# The same, with ``bitsliced=False``.
TABLE_TARGETS = {
    "CTR": (900, 620),
    "ECB encrypt": (720, 530),
    "ECB decrypt": (720, 530),
    "GCM encrypt": (560, 430),
    "GCM decrypt": (560, 430),
}
# Tezcan's 2021 kernel on an H200, with the reading and writing of data added.
TEZCAN = {128: 373, 256: 280}

Job: TypeAlias = Callable[..., object]
"""A function of the data and of the memory for its result."""


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    found = _gpu_rows(device, settings) if isinstance(device, Gpu) else _cpu_rows(settings)
    for row in found:
        yield replace(row, target=None) if settings.small(device) else row


def noise(size: int) -> NDArray[np.uint8]:
    data: NDArray[np.uint8] = aes.Keystream(bytes(16)).bytes(size)
    return data


def size_name(size: int) -> str:
    power = min(int(math.log2(size)) // 10, 3)
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _jobs(
    bits: int, data: NDArray[np.uint8], device: str | Device, bitsliced: bool = True
) -> dict[str, Job]:
    key, xts = KEY[: bits // 8], aes.XTS(KEY[: bits // 4], bitsliced=bitsliced)
    ecb, cbc = aes.ECB(key, bitsliced=bitsliced), aes.CBC(key, bitsliced=bitsliced)
    ctr, gcm = aes.CTR(key, bitsliced=bitsliced), aes.GCM(key, bitsliced=bitsliced)
    tag = gcm.encrypt(ctr.encrypt(data, GCM_IV + (2).to_bytes(4)), GCM_IV)[1]  # of `data` itself
    jobs: dict[str, Job] = {
        "CTR": partial(ctr.encrypt, iv=IV),
        "ECB encrypt": ecb.encrypt,
        "ECB decrypt": ecb.decrypt,
        "GCM encrypt": partial(gcm.encrypt, iv=GCM_IV),
        "GCM decrypt": partial(gcm.decrypt, iv=GCM_IV, tag=tag),
        "XTS encrypt": partial(xts.encrypt, iv=0, sector_size=SECTOR_BYTES),
        "XTS decrypt": partial(xts.decrypt, iv=0, sector_size=SECTOR_BYTES),
        "CBC decrypt": partial(cbc.decrypt, iv=IV),
    }
    return {name: partial(job, device=device) for name, job in jobs.items()}


def _agree(found: ArrayLike, known: NDArray[np.uint8]) -> bool:
    return np.array_equal(to_host(found).view(np.uint64), known.view(np.uint64))


def _designs(gpu: Gpu) -> tuple[bool, ...]:
    """List the values of ``bitsliced`` that differ on this GPU."""
    return (True, False) if gpu_variants.table_count(gpu) else (True,)


def _design_name(bitsliced: bool) -> str:
    return "" if bitsliced else ", bitsliced=False"


def _gpu_rows(gpu: Gpu, settings: Settings) -> Iterator[Row]:
    size = 1 << (22 if settings.small(gpu) else 30)
    data, known = noise(size), np.empty(size, np.uint8)
    source, target = gpu.upload(data), gpu.empty(size, np.uint8)
    for bitsliced, (column, bits) in product(_designs(gpu), enumerate(BITS)):
        on_cpu, speeds = _jobs(bits, data, "cpu"), {}
        targets = GPU_TARGETS if bitsliced else TABLE_TARGETS
        for name, job in _jobs(bits, data, gpu, bitsliced).items():
            work = f"AES-{bits} {name}, {size_name(size)}{_design_name(bitsliced)}"
            results = job(source, out=target), on_cpu[name](data, out=known)
            tags = [result[1] for result in results if isinstance(result, tuple)]
            confirm(_agree(target, known) and len(set(tags)) <= 1, work)
            speeds[name] = size / seconds(partial(job, source, out=target), gpu, calls=5) / 1e9
            row = Row(work, str(gpu), speeds[name], "GB/s")
            if name.startswith("XTS"):
                ecb = speeds[name.replace("XTS", "ECB")]
                row = replace(row, peer="our ECB", peer_value=ecb, target=0.8 * ecb)
            elif name in targets and gpu.kind == "cuda":
                row = replace(row, target=targets[name][column])
            if name == "CTR" and gpu.kind == "cuda":
                row = replace(row, peer="Tezcan, H200", peer_value=TEZCAN[bits], quoted=True)
            yield row
    for bitsliced in _designs(gpu):
        yield from _batch_rows(gpu, data, source, target, bitsliced)
    yield from _host_to_host_rows(gpu, data)
    yield from _file_rows(gpu, data, source, target)


def _batch_rows(
    gpu: Gpu, data: NDArray[np.uint8], source: DeviceArray, target: DeviceArray, bitsliced: bool
) -> Iterator[Row]:
    """Time many messages in one call, with their IVs and tags on the GPU too."""
    cbc, gcm = aes.CBC(KEY[:16], bitsliced=bitsliced), aes.GCM(KEY[:16], bitsliced=bitsliced)
    known = np.empty_like(data)

    def row(name: str, length: int, job: Callable[[], object], agrees: bool) -> Row:
        work = f"AES-128 {name}, {data.size // length:,} messages of {size_name(length)}"
        work += _design_name(bitsliced)
        confirm(agrees, work)
        return Row(work, str(gpu), data.size / seconds(job, gpu, samples=3, calls=3) / 1e9, "GB/s")

    for cipher, iv_size, length in ((cbc, 16, 4096), (gcm, 12, 256), (gcm, 12, 4096)):
        ivs = noise(data.size // length * iv_size).reshape(-1, iv_size)
        own_ivs, texts = gpu.upload(ivs), target.reshape(-1, length)
        job = partial(cipher.encrypt, source.reshape(-1, length), own_ivs, out=texts)
        result, expected = job(), cipher.encrypt(data.reshape(-1, length), ivs, out=known)
        tags_agree = cipher is cbc or _agree(result[1], expected[1])
        name = f"{type(cipher).__name__} encrypt"
        yield row(name, length, job, tags_agree and _agree(target, known))
    opened = gpu.empty(data.size, np.uint8)
    job = partial(gcm.decrypt, texts, own_ivs, result[1], out=opened)
    yield row("GCM decrypt", length, job, _agree(job(), data))


def _two_way_copy(gpu: Gpu, source: NDArray[np.uint8], target: NDArray[np.uint8]) -> float:
    """Measure the link's best time for a copy each way at once, whole or in chunks."""
    queues, buffers = [gpu.new_queue(), gpu.new_queue()], [gpu.upload(source), gpu.upload(source)]

    def copy(step: int) -> None:
        for start in range(0, source.size, step):
            part = slice(start, start + step)
            with gpu.using(queues[0]):
                gpu.copy(buffers[0][part], source[part], wait=False)
            with gpu.using(queues[1]):
                gpu.copy(target[part], buffers[1][part], wait=False)

    return min(seconds(partial(copy, step), gpu) for step in (CHUNK_BYTES, source.size))


def _host_to_host_rows(gpu: Gpu, data: NDArray[np.uint8]) -> Iterator[Row]:
    source, target = gpu.pinned(data.size), gpu.pinned(data.size)
    source[:] = data
    link = data.size / _two_way_copy(gpu, source, target) / 1e9
    jobs, on_cpu, known = _jobs(256, data, gpu), _jobs(256, data, "cpu"), np.empty_like(data)
    buffers = {"pinned": (source, target), "pageable": (data, np.empty_like(data))}
    for name, memory in ("CTR", "pinned"), ("GCM encrypt", "pinned"), ("CTR", "pageable"):
        work, (source, target) = f"AES-256 {name}, host to host, {memory}", buffers[memory]
        job = partial(jobs[name], source, out=target)
        job()
        on_cpu[name](data, out=known)
        confirm(np.array_equal(target, known), work)
        speed = data.size / seconds(job, gpu) / 1e9
        goal = 0.85 * link if memory == "pinned" else None
        yield Row(work, str(gpu), speed, "GB/s", "two-way copy", link, target=goal)


def _file_rows(
    gpu: Gpu, data: NDArray[np.uint8], source: DeviceArray, target: DeviceArray
) -> Iterator[Row]:
    key, work = aes.Keyset.generate(), f"Tink file of {size_name(data.size)}, page cache to GPU"
    with tempfile.TemporaryFile() as file:
        aes.encrypt_array(source, file, key)

        def load() -> ResultArray:
            file.seek(0)
            return aes.decrypt_array(file, key, out=target)

        gpu.clear(target)
        confirm(_agree(load(), data), work)
        yield Row(work, str(gpu), data.size / seconds(load, gpu, samples=3) / 1e9, "GB/s")


def _openssl_job(name: str, bits: int, tag: bytes) -> Job:
    """Run ``cryptography`` at its best: into an existing buffer, and XTS as one long unit."""
    ciphers = import_module("cryptography.hazmat.primitives.ciphers")
    mode, _, direction = name.partition(" ")
    if mode == "GCM":
        aead = import_module("cryptography.hazmat.primitives.ciphers.aead").AESGCM(KEY[: bits // 8])
        if hasattr(aead, "encrypt_into"):
            crypt = aead.decrypt_into if direction == "decrypt" else aead.encrypt_into
            cut = (0, 16) if direction == "decrypt" else (16, 0)
            return lambda data, out: crypt(
                GCM_IV, data[: len(data) - cut[0]], None, out[: len(out) - cut[1]]
            )
    key = ciphers.algorithms.AES(KEY[: bits // (4 if mode == "XTS" else 8)])
    arguments = (GCM_IV, tag if direction == "decrypt" else None) if mode == "GCM" else (IV,)
    cipher = ciphers.Cipher(key, getattr(ciphers.modes, mode)(*arguments))
    start = cipher.decryptor if direction == "decrypt" else cipher.encryptor
    return lambda data, out: start().update_into(data[:-16], out)


def _one_thread_row(name: str, bits: int, size: int) -> Row:
    """Time one thread against OpenSSL. The buffers have 16 bytes to spare, for a tag."""
    data, ours, theirs = (_aligned(size + 16) for _ in range(3))
    data[:] = noise(size + 16)
    source, target, key = data[:size], ours[:size], KEY[: bits // 8]
    mode, _, direction = name.partition(" ")
    cipher = getattr(aes, mode)(KEY[: bits // 4] if mode == "XTS" else key)
    arguments: tuple[bytes, ...] = (GCM_IV if mode == "GCM" else IV,)
    if name == "GCM decrypt":
        arguments += (cipher.encrypt(source, GCM_IV, out=source)[1],)
        data[size:] = list(arguments[1])
    job = partial(getattr(cipher, direction or "encrypt"), source, *arguments, out=target)
    work, calls = f"AES-{bits} {name}, {size_name(size)}, one thread", max((8 << 20) // size, 1)
    with cores.limits(threads=1):
        job()
        if find_spec("cryptography") is None:
            return Row(work, "cpu", size / seconds(job, calls=calls) / 1e9, "GB/s")
        peer = partial(_openssl_job(name, bits, arguments[-1]), data.data, theirs.data)
        peer()
        confirm(np.array_equal(target, theirs[:size]), work)
        turns = [[seconds(w, samples=3, calls=calls) for w in (job, peer)] for _ in range(5)]
    speed, peer_speed = (size / best(times) / 1e9 for times in zip(*turns, strict=True))
    goal = _goal(mode, bits, peer_speed)
    return Row(work, "cpu", speed, "GB/s", "cryptography", peer_speed, target=goal)


def _goal(mode: str, bits: int, peer_speed: float) -> float | None:
    """Return the speed to reach. OpenSSL's GCM and XTS use VAES only with AVX-512, unlike ours."""
    isa = cpu.isa_of("aes.ctr")
    if mode == "CTR":
        factor = 1.8 if bits == 128 and "Xeon" in cpu.device().description else 1.7
        return factor * peer_speed if isa.startswith("vaes") else None
    return peer_speed * (1.5 if isa == "vaes256" else 1)


def _beside_copy_row(size: int) -> Row:
    """Time CTR beside a copy of the same bytes, which is its limit where they overflow L2."""
    source, target, cipher = _aligned(size), _aligned(size), aes.CTR(KEY[:16])
    source[:] = noise(size)
    work = f"AES-128 CTR, {size_name(size)}, one thread, beside a copy"
    jobs = partial(cipher.encrypt, source, IV, out=target), partial(np.copyto, target, source)
    with cores.limits(threads=1):
        confirm(np.array_equal(cipher.decrypt(jobs[0](), IV), source), work)
        turns = [[seconds(job, samples=3, calls=8) for job in jobs] for _ in range(5)]
    speed, copy_speed = (size / best(times) / 1e9 for times in zip(*turns, strict=True))
    return Row(work, "cpu", speed, "GB/s", "numpy.copyto", copy_speed)


def _aligned(size: int) -> NDArray[np.uint8]:
    spare = np.zeros(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size]


def _cpu_rows(settings: Settings) -> Iterator[Row]:
    large = 1 << (22 if settings.quick else 28)
    names = "CTR", "GCM encrypt", "GCM decrypt", "XTS encrypt", "XTS decrypt"
    yield _beside_copy_row(1 << 20)
    for bits, name in product(BITS, names):
        yield _one_thread_row(name, bits, 1 << 20)
        row = _one_thread_row(name, bits, min(large, MAX_UNIT_BYTES) if "XTS" in name else large)
        yield replace(row, target=None) if name == "CTR" else row
    data, out, known = noise(large), np.empty(large, np.uint8), np.empty(large, np.uint8)
    jobs = _jobs(256, data, "cpu")
    for name in ("CTR", "GCM encrypt", "XTS encrypt"):
        work = f"AES-256 {name}, {size_name(large)}, {cores.threads()} threads"
        jobs[name](data, out=out)
        with cores.limits(threads=1):
            jobs[name](data, out=known)
        confirm(np.array_equal(out, known), work)
        yield Row(work, "cpu", large / seconds(partial(jobs[name], data, out=out)) / 1e9, "GB/s")
    yield from aes_files.rows(settings)
