"""Known-answer checks of every kernel, to run on the user's own hardware.

Each topic is a module with ``CHECKS``, a dict from a name to a function of the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from modulon.device import compiling, cores, cpu, registry
from modulon.device.base import Device
from modulon.errors import InputError

TOPICS = ("hashes", "ntt", "merkle", "aes", "rns", "cmf", "search")


@dataclass(frozen=True)
class Outcome:
    device: str
    check: str
    failure: str | None


class WrongAnswerError(Exception):
    """A kernel disagreed with a known answer."""


def expect(what: str, found: object, known: object) -> None:
    """Fail the check unless `found` equals `known`. Both are plain Python values."""
    if found != known:
        raise WrongAnswerError(f"{what} is {str(found)[:80]}, not {str(known)[:80]}")


def run(topics: Sequence[str], devices: Sequence[str] | None = None) -> Iterator[Outcome]:
    """Run the topics' checks on each device, and on the CPU under each instruction set."""
    for topic in topics:
        if topic not in TOPICS:
            raise InputError(f"unknown topic {topic!r}: use {', '.join(TOPICS)}")
    if not devices:
        registry.host()  # a missing extension must not pass as one device fewer to check
    for device in [registry.get(name) for name in devices] if devices else registry.devices():
        for isa in cpu.isa_caps() if device.kind == "cpu" else [None]:
            for topic in topics:
                yield from _run_topic(topic, device, isa)


def _run_topic(topic: str, device: Device, isa: str | None) -> Iterator[Outcome]:
    for name, check in import_module(f"modulon.selftest.{topic}").CHECKS.items():
        failure = None
        try:
            with cores.limits(isa=isa), compiling.always_waiting():
                check(device)
        except Exception as error:  # a driver's error is a finding too, and the rest must run
            failure = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        yield Outcome(f"{device} ({isa})" if isa else str(device), f"{topic}: {name}", failure)
