"""The ``openssl enc`` format, against the real command."""

import base64
import io
import json
import shutil
import subprocess
from contextlib import suppress

import pytest
from aes_support import noise
from fuzzing import damaged
from hypothesis import given
from hypothesis import settings as effort
from support import shared_data, unavailable

from modulon import aes
from modulon.aes import armour, key_files, streams

pytestmark = pytest.mark.filterwarnings("ignore:openssl enc files")
KEY, IV = noise(32), noise(16)
SECRETS = [
    (["-pbkdf2"], {}),
    (["-iter", "7", "-md", "sha512", "-a"], {"iterations": 7, "digest": "sha512", "base64": True}),
    ([], {"kdf": "legacy"}),
    (["-md", "md5", "-nosalt"], {"kdf": "legacy", "digest": "md5", "salt": b""}),
]


def crypt(function, data, settings, **options):
    file = io.BytesIO()
    function(io.BytesIO(data), file, settings, **options)
    return file.getvalue()


def openssl(arguments, data):
    if shutil.which("openssl") is None:
        unavailable("openssl", "the command is not installed")
    command = ["openssl", "enc", *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def check_both_ways(arguments, settings, data, **options):
    ours, theirs = crypt(aes.encrypt_file, data, settings, **options), openssl(arguments, data)
    assert len(ours) == len(theirs)
    assert openssl([*arguments, "-d"], ours) == data
    assert crypt(aes.decrypt_file, theirs, settings, **options) == data


@pytest.mark.parametrize("mode", ["ecb", "cbc", "cfb", "ofb", "ctr"])
@pytest.mark.parametrize("bits", [128, 192, 256])
def test_both_ways_with_the_command(mode, bits, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 100)
    monkeypatch.setattr(armour, "_TEXT_CHUNK_BYTES", 37)
    cipher, key = f"aes-{bits}-{mode}", KEY[: bits // 8]
    data = noise({128: 0, 192: 32, 256: 333}[bits])
    for arguments, options in SECRETS:
        settings = aes.OpenSSL("pässword", cipher=cipher, **options)
        check_both_ways([f"-{cipher}", "-k", "pässword", *arguments], settings, data)
    raw = [f"-{cipher}", "-K", key.hex(), "-iv", IV.hex()]
    check_both_ways(raw, aes.OpenSSL(key=key, iv=IV, cipher=cipher), noise(333))


def test_on_every_device_without_padding(device):
    arguments = ["-aes-256-cbc", "-nopad", "-K", KEY.hex(), "-iv", IV.hex()]
    check_both_ways(arguments, aes.OpenSSL(key=KEY, iv=IV, padding=False), noise(64), device=device)


def test_files_that_openssl_wrote():
    for sample in json.loads(shared_data("aes/file_samples.json").read_text())["openssl_enc"]:
        arguments = sample["args"]
        after = dict(zip(arguments, [*arguments[1:], None], strict=True))
        options = {"cipher": arguments[0], "base64": "-a" in after}
        if "-K" in after:
            options |= {"key": bytes.fromhex(after["-K"]), "iv": bytes.fromhex(after["-iv"])}
        else:
            options |= {"password": after["-pass"][5:], "digest": after.get("-md")}
            options["kdf"] = "pbkdf2" if {"-pbkdf2", "-iter"} & set(after) else "legacy"
            options["iterations"] = int(after["-iter"]) if "-iter" in after else None
            if {"-S", "-nosalt"} & set(after):
                options["salt"] = bytes.fromhex(after.get("-S", ""))
        found = crypt(aes.decrypt_file, bytes.fromhex(sample["file"]), aes.OpenSSL(**options))
        assert found.hex() == sample["plaintext"]


def test_it_warns():
    for function in (aes.encrypt_file, aes.decrypt_file):
        with pytest.warns(UserWarning, match="not authenticated"):
            crypt(function, b"", aes.OpenSSL(key=KEY, iv=IV, cipher="aes-256-ctr"))


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["", "\r\n", "\r", " \n\n\t"])
def test_base64_as_people_save_it(encoding, line_end):
    text = crypt(aes.encrypt_file, noise(200), aes.OpenSSL("p", base64=True)).decode()
    saved = (line_end + text.replace("\n", line_end)).encode(encoding)
    assert crypt(aes.decrypt_file, saved, aes.OpenSSL("p")) == noise(200)


def test_bad_files_name_their_fault():
    settings = aes.OpenSSL("p", salt=b"12345678")
    body = crypt(aes.encrypt_file, noise(40), settings)
    file, text = (
        b"Salted__12345678" + body,
        armour.Encoder().encode(b"Salted__12345678" + body, final=True),
    )
    assert crypt(aes.decrypt_file, file, settings) == noise(40)
    for data, password, message in [
        (file, "q", "valid padding"),
        (file[:-1], "p", "multiple of 16"),
        (file[:12], "p", "Salted__"),
        (body, "p", "Salted__"),
        (text[:-2], "p", "lost or gained"),
        (text[:20] + b"!" + text[21:], "p", "not base64"),
        (text + text, "p", "not base64"),
    ]:
        with pytest.raises(ValueError, match=message):
            crypt(aes.decrypt_file, data, aes.OpenSSL(password))


def test_a_wrong_password_cannot_destroy_the_only_copy(tmp_path):
    path, right, wrong = tmp_path / "file", *(aes.OpenSSL(p, cipher="aes-128-ctr") for p in "pq")
    path.write_bytes(crypt(aes.encrypt_file, b"abc", right))
    with pytest.raises(ValueError, match="the output is the input"):
        aes.decrypt_file(path, path, wrong)
    assert crypt(aes.decrypt_file, path.read_bytes(), right) == b"abc"


@effort(max_examples=100)
@given(damaged(b"Salted__12345678abc"))
def test_a_fuzzed_header_is_read_or_refused(file):
    settings = aes.OpenSSL("p", cipher="aes-128-ctr", kdf="legacy")
    if file.startswith(b"Salted__") and len(file) >= 16:
        assert len(crypt(aes.decrypt_file, file, settings)) == len(file) - 16
    else:
        with pytest.raises(ValueError):
            crypt(aes.decrypt_file, file, settings)


@effort(max_examples=150)
@given(damaged(armour.Encoder().encode(b"Salted__12345678" + noise(100), final=True)))
def test_fuzzed_base64_is_read_or_refused(text):
    settings = aes.OpenSSL("p", cipher="aes-128-ctr", kdf="legacy", base64=True)
    with suppress(ValueError):
        plaintext = crypt(aes.decrypt_file, text, settings)
        assert len(plaintext) == len(base64.b64decode(text)) - 16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either"),
        ({"key": KEY}, "needs an IV"),
        ({"key": KEY[:16], "iv": IV}, "takes 32"),
        ({"key": KEY, "iv": IV, "iterations": 5}, "no derivation"),
        ({"password": "p", "iv": IV}, "raw key"),
        ({"password": "p", "cipher": "aes-256-gcm"}, "unknown cipher"),
        ({"password": "p", "iterations": 0}, "at least 1"),
        ({"password": "p", "kdf": "legacy", "iterations": 5}, "no iteration"),
        ({"password": "p", "digest": "crc"}, "unknown digest"),
        ({"password": "p", "salt": b"short"}, "must have 8"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        aes.OpenSSL(**options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_and_passwords_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "secret"
    for text in (KEY.hex(), f" 0x{KEY.hex().upper()}\r\n\r\n", KEY.hex(":"), KEY.hex("\n", 8)):
        path.write_bytes(text.encode(encoding))
        assert key_files.read_hex_key(path) == KEY
    for ending in ("", "\n", "\r\n", "\r\nsecond line\r\n"):
        path.write_bytes(f" pä ss{ending}".encode(encoding))
        assert key_files.read_password(path) == " pä ss".encode()
