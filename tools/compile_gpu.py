"""Compile every GPU program for sm_90 and sm_75 (NVRTC) and gfx942 (Clang), without a GPU.

A module that launches programs lists them in a function ``programs(target)``.
This prints each kernel's registers and its bytes of stack, where spilled registers go. It fails if
a kernel source belongs to no program.
"""

import argparse
import ctypes
import importlib
import importlib.metadata
import multiprocessing
import re
import shutil
import subprocess
import sys
from pathlib import Path

import modulon
from modulon.device.program import Target

TIME_LIMIT_SECONDS = 300  # compilers have been seen to stall on chains of field products
PACKAGE = Path(modulon.__file__).parent
TARGETS = {
    "sm_90": Target("cuda", 90, fast_fp64=True),
    "sm_75": Target("cuda", 75),
    "gfx942": Target("hip", fast_fp64=True),
}


def all_programs(target):
    for path in sorted(PACKAGE.rglob("*.py")):
        if "\ndef programs(" in path.read_text():
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            yield from importlib.import_module(name).programs(target)


def load_nvrtc():
    """NVRTC from its wheel, after the library of built-ins that it looks for by name."""
    paths = [str(file.locate()) for file in importlib.metadata.files("nvidia-cuda-nvrtc")]
    ctypes.CDLL(next(path for path in paths if "libnvrtc-builtins.so" in path))
    return ctypes.CDLL(next(path for path in paths if "libnvrtc.so" in path))


def compile_cuda(source, architecture):
    """Returns the cubin and a line of resources for each kernel."""
    nvrtc, program = load_nvrtc(), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = [f"-arch={architecture}".encode(), b"-std=c++17", b"--ptxas-options=-v"]
    failed = nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(*options))

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    log = fetch("ProgramLog").decode()
    if failed:
        raise RuntimeError(log)
    pattern = r"entry function '(\w+)'.*?(\d+) bytes stack frame.*?Used (\d+) registers"
    usage = re.findall(pattern, log, re.DOTALL)
    return fetch("CUBIN"), [
        f"{name} {used} registers, {stack} B stack" for name, stack, used in usage
    ]


def compile_hip(source, architecture):
    """Returns the assembly and a line of resources for each kernel."""
    clang = shutil.which("clang-19") or "clang"
    options = f"-x hip --cuda-device-only --offload-arch={architecture} -nogpuinc -nogpulib -O3 -S"
    done = subprocess.run(
        [clang, *options.split(), "-std=c++17", "-o", "-", "-"],
        input=source.encode(),
        capture_output=True,
        timeout=TIME_LIMIT_SECONDS,
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    pattern = r"\.amdhsa_kernel (\w+).*?; NumVgprs: (\d+).*?; ScratchSize: (\d+)"
    usage = re.findall(pattern, done.stdout.decode(), re.DOTALL)
    return done.stdout, [f"{name} {used} registers, {stack} B stack" for name, used, stack in usage]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only programs that mention this")
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--keep", type=Path, help="a folder for cubins and assembly")
    arguments = parser.parse_args()
    unused = {str(path.relative_to(PACKAGE)) for path in PACKAGE.rglob("*.cu")}
    with multiprocessing.Pool() as pool:
        jobs = []
        for architecture in arguments.target or TARGETS:
            target = TARGETS[architecture]
            compiler = compile_cuda if target.backend == "cuda" else compile_hip
            for program in all_programs(target):
                unused.discard(program.path)
                if arguments.match in repr(program):
                    job = pool.apply_async(compiler, (program.source(target), architecture))
                    jobs.append((architecture, program, job))
        for number, (architecture, program, job) in enumerate(jobs):
            print(f"{number} {architecture} {program!r}", flush=True)
            code, usage = job.get(TIME_LIMIT_SECONDS)
            print("".join(f"    {line}\n" for line in usage), end="")
            if arguments.keep:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                (arguments.keep / f"{number}.{architecture}").write_bytes(code)
    if not jobs:
        sys.exit("no program was found")
    if unused and not (arguments.match or arguments.target):
        sys.exit(f"no programs() function lists {', '.join(sorted(unused))}")


if __name__ == "__main__":
    main()
