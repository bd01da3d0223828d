"""PBKDF2 that Ctrl-C can stop.

hashlib's is one call into OpenSSL, during which Python handles no signal, and a loop in Python is
several times slower. So a long derivation runs in a child process, which can be ended.
"""

import hashlib
import subprocess
import sys
from contextlib import suppress

# Every digest does this many in a fraction of a second.
_QUICK_ITERATIONS = 50_000

# The secrets come through a pipe, since arguments are public. The pipe also closes when the parent
# dies, and the child then ends.
_CHILD = """
import hashlib, os, sys, threading
digest, iterations, size = sys.argv[1:]
password, salt = (bytes.fromhex(sys.stdin.readline()) for _ in range(2))
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
os.write(1, hashlib.pbkdf2_hmac(digest, password, salt, int(iterations), int(size)))
os._exit(0)
"""


def derive(digest: str, password: bytes, salt: bytes, iterations: int, size: int) -> bytes:
    """Derive `size` bytes by PBKDF2-HMAC (RFC 8018), with a digest named as hashlib names it."""
    # A program that embeds Python may have no interpreter to start.
    if iterations > _QUICK_ITERATIONS and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):
            derived = _derive_in_child(digest, password, salt, iterations, size)
            if len(derived) == size:
                return derived
    return hashlib.pbkdf2_hmac(digest, password, salt, iterations, size)


def _derive_in_child(
    digest: str, password: bytes, salt: bytes, iterations: int, size: int
) -> bytes:
    with subprocess.Popen(
        [sys.executable, "-S", "-P", "-c", _CHILD, digest, str(iterations), str(size)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # what Ctrl-C means is for the parent to decide
    ) as child:
        assert child.stdin and child.stdout
        try:
            child.stdin.write(f"{password.hex()}\n{salt.hex()}\n".encode())
            child.stdin.flush()
            derived = child.stdout.read()
            return b"" if child.wait() else derived
        finally:
            child.kill()
