"""Each kernel's memory traffic, from the hardware counters that Nsight Compute reads.

Run as a module, this launches each case once, for the profiler to watch.
"""

import csv
import shutil
import subprocess
import sys

from modulon.bench.aes import noise
from modulon.bench.aes_study import designs
from modulon.device import registry
from modulon.device.gpu import Gpu

PROFILED_BYTES = 256 << 20  # five times the largest L2 cache
_TIME_LIMIT_SECONDS = 300
_KERNELS = "regex:thread_per|crypt_blocks|cached_ctr"
# Counts of instructions and wavefronts are per warp. A sector is 32 bytes.
COUNTERS = {
    "instructions": "smsp__inst_executed.sum",
    "shared_loads": "smsp__inst_executed_op_shared_ld.sum",
    "shared_stores": "smsp__inst_executed_op_shared_st.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "shared_load_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
    "sm_cycles": "sm__cycles_elapsed.sum",
}


class NoProfileError(Exception):
    """The counters cannot be read here."""


def _cases() -> list[designs.Case]:
    operations = designs.OPERATIONS[:3]  # CTR decrypts with the kernel that encrypts
    cases = (case for operation in operations for case in designs.gpu_cases(128, *operation))
    return [case for case in cases if case.threads in (None, 32, 256)]


def profile(gpu: Gpu) -> list[designs.Record]:
    """Return a record of the counters for each case."""
    ncu = shutil.which("ncu")
    if ncu is None or gpu.kind != "cuda":
        raise NoProfileError("it needs CUDA and Nsight Compute's ncu")
    options = "--csv", "--print-units", "base", "--clock-control", "none", "--kernel-name", _KERNELS
    metrics = "--metrics", ",".join(COUNTERS.values())
    command = [ncu, *options, *metrics, sys.executable, "-m", __name__, str(gpu)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise NoProfileError("ncu took too long") from None
    return read_report(done.stdout + done.stderr)


def read_report(report: str) -> list[designs.Record]:
    launches: dict[str, dict[str, str]] = {}
    for line in csv.DictReader(line for line in report.splitlines() if line.startswith('"')):
        launches.setdefault(line["ID"], {})[line["Metric Name"]] = line["Metric Value"]
    try:
        return [
            {**case._asdict(), "bytes": PROFILED_BYTES}
            | {name: int(float(found[key].replace(",", ""))) for name, key in COUNTERS.items()}
            for case, found in zip(_cases(), launches.values(), strict=True)
        ]
    except (KeyError, ValueError):
        faults = [line for line in report.splitlines() if "ERROR" in line] or ["no counters came"]
        raise NoProfileError(f"ncu failed: {faults[0]}") from None


def _launch_each_case(gpu: Gpu) -> None:
    source = gpu.upload(noise(PROFILED_BYTES))
    target = gpu.empty(source.shape, source.dtype)
    for case in _cases():
        designs.on_gpu(case, gpu)(target, source)
        gpu.wait()


if __name__ == "__main__":
    device = registry.get(sys.argv[1])
    assert isinstance(device, Gpu)
    _launch_each_case(device)
