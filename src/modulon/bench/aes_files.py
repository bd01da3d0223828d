"""``modulon encrypt`` against the ``tink`` package, each as a process of its own.

Both read a file that is in the page cache. They write to the null device, which shows their own
speed, and to a file that is flushed, which adds the file system's.
"""

import filecmp
import os
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from modulon import aes
from modulon.bench.measure import Row, Settings, best, confirm
from modulon.bench.memory import python_cost

MEMORY_LIMIT_MIB = 256
_TINK = """
import os, sys, tink
from tink import secret_key_access, streaming_aead
streaming_aead.register()
source, key, target = sys.argv[1:]
handle = tink.json_proto_keyset_format.parse(open(key).read(), secret_key_access.TOKEN)
file = open(target, "wb")
descriptor = os.dup(file.fileno())
with handle.primitive(streaming_aead.StreamingAead).new_encrypting_stream(file, b"") as stream:
    with open(source, "rb") as plaintext:
        while chunk := plaintext.read(1 << 20):
            stream.write(chunk)
if target != os.devnull:
    os.fsync(descriptor)
"""


def rows(settings: Settings) -> Iterator[Row]:
    n_pieces, size_name = (1, "16 MiB") if settings.quick else (128, "2 GiB")
    size = n_pieces << 24
    with tempfile.TemporaryDirectory() as name:
        source, key, sealed, back = (Path(name, n) for n in ("data", "key", "sealed", "back"))
        aes.Keyset.generate().save(key)
        with source.open("wb") as file:
            stream = aes.Keystream(bytes(16))
            for _ in range(n_pieces):
                file.write(stream.bytes(1 << 24))
            os.fsync(file.fileno())
        aes.encrypt_file(source, sealed, key)
        aes.decrypt_file(sealed, back, key)
        confirm(filecmp.cmp(source, back, shallow=False), "modulon encrypt")
        back.unlink()

        def cost(*arguments: object) -> tuple[float, float]:
            runs = []
            for _ in range(1 if settings.quick else 2):
                sealed.unlink(missing_ok=True)
                runs.append(python_cost(*arguments))
            return size / best([run[1] for run in runs]) / 1e9, max(run[2] for run in runs) / 2**20

        for target, label in ((os.devnull, "the null device"), (sealed, "a flushed file")):
            speed, peak = cost("-m", "modulon", "encrypt", source, "--key", key, "-o", target)
            work = f"modulon encrypt, {size_name} to {label}"
            if find_spec("tink") is None:
                yield Row(work, "cpu", speed, "GB/s")
            else:
                peer = cost("-c", _TINK, source, key, target)[0]
                yield Row(work, "cpu", speed, "GB/s", "tink", peer, target=3 * peer)
        yield Row("modulon encrypt, peak memory", "cpu", peak, "MiB", target=MEMORY_LIMIT_MIB)
