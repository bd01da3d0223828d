"""Without the compiled extension, nothing runs on the reference unless it is asked for."""

import io
import sys

import numpy as np
import pytest
import sympy
from support import ROOT

import modulon
from modulon import aes, cmf, hashes, merkle, ntt, rns
from modulon.device import cpu, registry

KEY, IV = bytes(16), bytes(16)
WORDS = np.arange(8, dtype=np.uint64)
BASIS = rns.Basis.standard(2)
RESIDUES = np.ones((2, 1, 1), np.uint32)
N = sympy.Symbol("n")
STEP = rns.compile_matrix(sympy.Matrix([[0, 1], [1, N]]), [N])
TARGETED = {"start": {"each": [1, 2]}, "trajectory": [(2, 1)], "depth": 40, "target": "zeta(3)"}


def in_parts(device):
    sealer = aes.GCM(KEY).encryptor(IV, device=device)
    return sealer.update(b"text"), sealer.finalize(), sealer.tag


def proven(device):
    tree = merkle.commit(WORDS.reshape(2, 4), blowup=2, device=device)
    opened = merkle.verify(tree.root, tree.prove(1), 1, hasher="rpo", depth=2, device=device)
    return hashes.to_hex(tree.root), opened.tolist()


JOBS = {
    "hash": lambda device: hashes.get("rpo").merge(WORDS, device=device).tolist(),
    "commit": proven,
    "ntt": lambda device: ntt.forward(WORDS, device=device).tolist(),
    "ctr": lambda device: aes.CTR(KEY).encrypt(b"text", IV, device=device),
    "gcm": lambda device: aes.GCM(KEY).encrypt(b"text", IV[:12], device=device),
    "gcm in parts": in_parts,
    "xts": lambda device: aes.XTS(KEY + b"\1" * 16).encrypt(IV, 7, device=device),
    "keystream": lambda device: aes.Keystream(KEY).bytes(4, device=device).tolist(),
    "residues": lambda device: BASIS.add(RESIDUES, RESIDUES, device=device).tolist(),
    "matmul": lambda device: rns.matmul([[2]], [[3]], device=device).tolist(),
    "walks": lambda device: rns.walk_top_k(STEP, [[3], [1]], [1], 4, 1, device=device)[0].tolist(),
    "limit": lambda device: cmf.PCF("n", "n").measure(20, device=device).delta,
    "search": lambda device: [*cmf.search("zeta3", device=device, **TARGETED)],
}


@pytest.fixture
def remove_extension(monkeypatch):
    def forget():
        for module in (cpu, registry):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()

    def remove():
        monkeypatch.setitem(sys.modules, "modulon._native", None)
        monkeypatch.setattr(registry, "_found", {})
        forget()

    yield remove
    forget()


@pytest.mark.parametrize("job", JOBS)
def test_a_job_says_how_to_build_it_and_still_runs_on_python(remove_extension, job):
    expected = JOBS[job](None)
    remove_extension()
    for device in (None, "cpu"):
        with pytest.raises(modulon.DeviceError, match=r"extension is missing.*pip install \."):
            JOBS[job](device)
    assert JOBS[job]("python") == expected


@pytest.mark.parametrize(
    "command",
    [
        "hash trace.csv",
        "commit trace.csv",
        "encrypt trace.csv --key key.json -o written",
        "decrypt sealed --key key.json -o written",
        "delta classical.csv --depth 20",
        "search zeta3.toml --depth 20 --top 1",
        "selftest ntt",
    ],
)
def test_a_command_says_how_to_build_it(remove_extension, cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name in ("classical.csv", "zeta3.toml"):
        (tmp_path / name).symlink_to(ROOT / "examples" / name)
    (tmp_path / "trace.csv").write_text("1,2\n3,4\n")
    aes.Keyset.generate().save("key.json")
    aes.encrypt_file(io.BytesIO(b"text"), "sealed", "key.json")
    remove_extension()
    status, out, err = cli(*command.split())
    assert (status, out, "pip install ." in err) == (1, "", True), err
    assert not (tmp_path / "written").exists()
    status, _, err = cli(*command.split(), "--device", "python")
    assert status == 0, err
