"""GPU programs: one source file, specialised by Python, for CUDA, HIP and OpenCL alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from modulon.device.headers import read_source

# `re` compiles these at their first use, which a program without a GPU never reaches.
_INCLUDE = r'(?m)^#include "([\w/.]+)"$'
_KERNEL = r"(?m)^(KERNEL\([^{;]*?\)\s+void\s+(\w+)\s*)\(([^(){};]*)\)\s*\{"
_PARAMETER = r"(?s)(.*?)\s*(\w+)$"
# A kernel or function as clang-format leaves it: on one line, or down to a brace in column 0.
_DEFINITION = (
    r"(?m)^(?:KERNEL\([^{;]*?\)\s+void|FN\b[^({;]*?)\s*\b(\w+)\([^{;]*\{(?:.*\}$|(?s:.*?)^\})"
)
_COOPERATION = {"sync_group", "SHARED", "LARGE_SHARED", "SHARED_POINTER"}
_GENERATED = "generated.cuh"


class Target(NamedTuple):
    """What a program may assume of the device that it is compiled for."""

    backend: str
    """``"cuda"``, ``"hip"`` or ``"opencl"``; the source sees BACKEND_CUDA and so on."""
    capability: int = 0
    """NVIDIA's compute capability under CUDA, such as 90; otherwise 0."""
    fast_fp64: bool = False
    """Doubles run about as fast as 32-bit integer products (FAST_FP64)."""
    on_cpu: bool = False
    """An OpenCL device that is a processor: no warps, and memory behind caches (ON_CPU)."""


class Parameter(NamedTuple):
    """A kernel parameter: its C type as written, and its name."""

    c_type: str
    name: str

    @property
    def is_pointer(self) -> bool:
        return "*" in self.c_type


class Program:
    """A source file of the package with its macros and generated text.

    `path` is relative to the package. `generated` replaces ``#include "generated.cuh"``; it is
    written to the compiler's cache on disk, so it must hold neither secrets nor users' text.
    """

    def __init__(
        self, path: str, defines: Mapping[str, int | str] | None = None, generated: str = ""
    ) -> None:
        self.path = path
        self.defines = {
            name: int(value) if isinstance(value, bool) else value
            for name, value in (defines or {}).items()
        }
        self.generated = generated
        self.label = path.removesuffix(".cu").replace("/kernels", "").replace("/", ".")
        self.key = (path, tuple(self.defines.items()), generated)

    def __repr__(self) -> str:
        return " ".join([self.path, *(f"{name}={value}" for name, value in self.defines.items())])

    def source(self, target: Target) -> str:
        """The whole text to compile, with no includes left."""
        text = self._portable_source(target)
        return re.sub(_KERNEL, _with_offsets, text) if target.backend == "opencl" else text

    def signatures(self, target: Target) -> dict[str, list[Parameter]]:
        """The parameters of each kernel."""
        kernels = re.finditer(_KERNEL, self._portable_source(target))
        return {kernel[2]: _parameters(kernel[3]) for kernel in kernels}

    def in_groups_of(self, threads: int, first: int = 0, total: int | None = None) -> "Program":
        """A variant whose kernels see groups of `threads` threads, whatever the driver runs.

        For a part of a launch, `first` is its first group, and `total` counts those of all parts.
        """
        launch = {"LAUNCH_THREADS": threads, "LAUNCH_FIRST_GROUP": first}
        if total is not None:
            launch["LAUNCH_GROUPS"] = total
        return Program(self.path, {**self.defines, **launch}, self.generated)

    def threads_cooperate(self, name: str) -> bool:
        """Whether a kernel, or any function that it could call, has a barrier or shared memory."""
        text = self._expanded(self.path, set())
        mentions: dict[str, set[str]] = defaultdict(set)
        for definition in re.finditer(_DEFINITION, text):
            mentions[definition[1]] |= set(re.findall(r"\w+", definition[0]))
        # Any kernel may use the macros, and whatever else is outside the functions.
        reached = {name, *re.findall(r"\w+", re.sub(_DEFINITION, "", text))}
        while called := reached & mentions.keys():
            reached.update(*map(mentions.pop, called))
        return not reached.isdisjoint(_COOPERATION)

    def _expanded(self, path: str, included: set[str]) -> str:
        if path in included:
            return ""
        included.add(path)
        text = self.generated if path == _GENERATED else read_source(path)
        return re.sub(_INCLUDE, lambda include: self._expanded(include[1], included), text)

    def _portable_source(self, target: Target) -> str:
        defines = {
            **{f"BACKEND_{name.upper()}": int(name == target.backend) for name in _BACKENDS},
            "CAPABILITY": target.capability,
            "FAST_FP64": int(target.fast_fp64),
            "ON_CPU": int(target.on_cpu),
            **self.defines,
        }
        macros = "".join(f"#define {name} {value}\n" for name, value in defines.items())
        return macros + read_source("device/kernels/prelude.cuh") + self._expanded(self.path, set())


_BACKENDS = ("cuda", "hip", "opencl")


def _parameters(text: str) -> list[Parameter]:
    declarations = (re.match(_PARAMETER, part.strip()) for part in text.split(","))
    return [Parameter(" ".join(found[1].split()), found[2]) for found in declarations if found]


def _with_offsets(kernel: re.Match[str]) -> str:
    """Pass each pointer as a buffer and a byte offset: OpenCL has no pointers into buffers."""
    declarations, prologue = [], []
    for parameter in _parameters(kernel[3]):
        c_type, name = parameter.c_type, parameter.name
        if parameter.is_pointer:
            declarations.append(f"GLOBAL u8* {name}_buffer, u64 {name}_offset")
            cast = c_type.replace("RESTRICT", "")
            prologue.append(f" {c_type} {name} = ({cast})({name}_buffer + {name}_offset);")
        else:
            declarations.append(f"{c_type} {name}")
    return f"{kernel[1]}({', '.join(declarations)}) {{{''.join(prologue)}"


def constant_array(c_type: str, name: str, values: Iterable[int]) -> str:
    """C text for a table in constant memory, of a prelude integer type or of whole doubles."""
    form = {"u64": "U64({})", "i64": "(i64){}", "u32": "{}u", "double": "{}.0"}.get(c_type, "{}")
    return f"CONSTANT {c_type} {name}[] = {{{', '.join(map(form.format, values))}}};\n"
