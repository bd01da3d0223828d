"""The ``openssl enc`` format, against the real command."""

import base64
import codecs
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
from hypothesis import strategies as st
from support import shared_data, unavailable

from modulon import aes
from modulon.aes.formats import base64_text, key_files, streams
from modulon.aes.formats.openssl import parse_digest
from modulon.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:openssl enc files", "ignore:.*is left out of")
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
    monkeypatch.setattr(base64_text, "_TEXT_CHUNK_BYTES", 37)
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


# "attack at dawn" under the password "p", as OpenSSL 4.0.1 wrote it.
@pytest.mark.parametrize(
    ("options", "file"),
    [
        (
            "--cipher aes-128-ctr --saltlen 16",
            "53616c7465645f5fff1c9b1aebb782451ae987365fd869388a5f866f31424709061e8d8ab76c",
        ),
        (
            "--iter 7 --saltlen 5 --md sha512-256",
            "53616c7465645f5f24e07e56dbb0381f21a8cde34a6ef57f5c2acb81ed",
        ),
        (
            "--cipher aes-192-ofb --saltlen 1 --md SHA2-256",
            "53616c7465645f5f1f80813d8420ff13a8626a38b4e22d",
        ),
        (
            "--cipher aes-128-ctr --saltlen 16 --kdf legacy",
            "53616c7465645f5f44a5ba6ca497d1bc104e426b239006ff7dee47b04246",
        ),
        (
            "--cipher aes-128-cfb --saltlen 16 --salt 000102030405060708090a0b0c0d0e0f",
            "153fd82121f53e1dfc4ea828d77c",
        ),
    ],
)
def test_known_files_with_a_salt_length(options, file, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "p")
    (tmp_path / "in").write_bytes(bytes.fromhex(file))
    arguments = f"--format openssl --password-env SECRET {options}".split()
    assert cli("decrypt", tmp_path / "in", *arguments)[:2] == (0, "attack at dawn")


@pytest.mark.parametrize("length", [1, 7, 8, 9, 16])
def test_salt_lengths_both_ways_with_the_command(length):
    try:
        openssl(["-saltlen", "8"], b"")
    except subprocess.CalledProcessError:
        pytest.skip("openssl has -saltlen from version 3.2")
    salt = noise(length)
    for cipher in ("aes-128-ctr", "aes-256-cbc"):
        for arguments, options in [*SECRETS, (["-pbkdf2", "-S", salt.hex()], {"salt": salt})]:
            settings = aes.OpenSSL("p", cipher=cipher, salt_length=length, **options)
            arguments = [f"-{cipher}", "-k", "p", "-saltlen", str(length), *arguments]
            check_both_ways(arguments, settings, noise(50))


@given(st.integers(1, 16), st.binary(max_size=40))
def test_the_header_holds_a_salt_of_the_length_given(length, data):
    settings = aes.OpenSSL("p", cipher="aes-128-ctr", iterations=1, salt_length=length)
    file = crypt(aes.encrypt_file, data, settings)
    given = aes.OpenSSL(
        "p", cipher="aes-128-ctr", iterations=1, salt=file[8 : 8 + length], salt_length=length
    )
    assert crypt(aes.encrypt_file, data, given) == file[8 + length :]
    assert crypt(aes.decrypt_file, file, settings) == crypt(aes.decrypt_file, file, given) == data


DIGESTS = """
    MD5 ssl3-md5 SHA-1 SSL3-SHA1 SHA2-224 SHA-256 SHA2-256
    SHA2-384 SHA-512 sha512-224 SHA2-512/224 sha512-256 SHA-512/256 SHA3-224 sha3-512
    BLAKE2b512 BLAKE2S-256 RIPEMD-160 rmd160 MD5-SHA1 SM3
"""


@pytest.mark.parametrize("digest", DIGESTS.split())
def test_digests_as_openssl_spells_them(digest):
    for arguments, options in [(["-iter", "3"], {"iterations": 3}), ([], {"kdf": "legacy"})]:
        file = openssl(["-aes-256-ctr", "-k", "p", "-md", digest, *arguments], b"abc")
        settings = aes.OpenSSL("p", cipher="aes-256-ctr", digest=digest, **options)
        assert crypt(aes.decrypt_file, file, settings) == b"abc"


def test_digests_under_the_names_of_signatures():
    """OpenSSL 3 takes these, and 4 does not."""
    names = ["RSA-SHA256", "sha512-224WithRSAEncryption", "RSA-SHA512/256"]
    assert [*map(parse_digest, names)] == ["sha256", "sha512_224", "sha512_256"]


HEADERLESS = [
    (["-K", KEY.hex(), "-iv", IV.hex()], {"key": KEY, "iv": IV}),
    (["-k", "p", "-pbkdf2", "-nosalt"], {"password": "p", "salt": b""}),
    (["-k", "p", "-pbkdf2", "-S", IV[:8].hex()], {"password": "p", "salt": IV[:8]}),
]


@pytest.mark.parametrize(("arguments", "options"), HEADERLESS)
def test_base64_without_a_header_is_recognised(arguments, options):
    settings = aes.OpenSSL(cipher="aes-256-ctr", **options)
    for data in (noise(14), noise(500)):
        for one_line in ([], ["-A"]):
            file = openssl(["-aes-256-ctr", "-a", *one_line, *arguments], data)
            assert crypt(aes.decrypt_file, file, settings) == data


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("options", [options for _, options in HEADERLESS])
def test_a_header_that_contradicts_the_settings_is_refused(options, as_text):
    file = crypt(aes.encrypt_file, b"abc", aes.OpenSSL("p", cipher="aes-256-ctr", base64=as_text))
    with pytest.raises(ValueError, match="salt"):
        crypt(aes.decrypt_file, file, aes.OpenSSL(cipher="aes-256-ctr", **options))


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
        base64_text.Encoder().encode(b"Salted__12345678" + body, final=True),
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
@given(damaged(base64_text.Encoder().encode(b"Salted__12345678" + noise(100), final=True)))
def test_fuzzed_base64_is_read_or_refused(text):
    settings = aes.OpenSSL("p", cipher="aes-128-ctr", kdf="legacy", base64=True)
    with suppress(InputError):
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
        ({"password": "p", "salt": IV}, "must have 8"),
        ({"password": "p", "salt": IV[:8], "salt_length": 16}, "must have 16"),
        ({"password": "p", "salt_length": 0}, "at least 1"),
        ({"password": "p", "salt_length": 17}, "at most 16"),
        ({"key": KEY, "iv": IV, "salt_length": 16}, "no salt"),
        ({"password": "p", "digest": "shake128"}, "unknown digest"),
        ({"password": "\ud800"}, "surrogate"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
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


@pytest.mark.parametrize(
    "password", ["pä".encode("cp1252"), "пароль".encode("koi8-r"), b"\x01\x1a"]
)
def test_a_password_keeps_its_bytes(tmp_path, password):
    path = tmp_path / "secret"
    path.write_bytes(password + b"\n")
    file = openssl(["-aes-256-ctr", "-pbkdf2", "-pass", f"file:{path}"], b"abc")
    settings = aes.OpenSSL(key_files.read_password(path), cipher="aes-256-ctr")
    assert crypt(aes.decrypt_file, file, settings) == b"abc"


def test_an_empty_password_is_a_line_and_not_an_empty_file(tmp_path):
    path = tmp_path / "secret"
    path.write_bytes(b"\n")
    assert key_files.read_password(path) == b""
    path.write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        key_files.read_password(path)


def test_a_marked_password_file_is_read_only_as_its_mark_says(tmp_path):
    path = tmp_path / "secret"
    path.write_bytes(codecs.BOM_UTF8 + "pä\n".encode() + b"a note in Latin-1: \xe4\n")
    with pytest.warns(UserWarning, match="byte-order mark"):
        assert key_files.read_password(path, to_encrypt=True) == "pä".encode()
    path.write_bytes(codecs.BOM_UTF8 + b"p\xe4\n")
    assert key_files.read_password(path) == "p\ufffd".encode()
    with pytest.raises(InputError, match="not text of that encoding"):
        key_files.read_password(path, to_encrypt=True)


def test_base64_streams_in_bounded_memory(monkeypatch):
    for module, name in [(base64_text, "_HEAD_BYTES"), (base64_text, "_TEXT_CHUNK_BYTES")]:
        monkeypatch.setattr(module, name, 1000)
    monkeypatch.setattr(streams, "CHUNK_BYTES", 1000)
    settings, data = aes.OpenSSL("p", cipher="aes-128-ctr", base64=True), noise(30_000)
    source = io.BytesIO(crypt(aes.encrypt_file, data, settings).decode().encode("utf-16"))

    class Target(io.BytesIO):
        def write(self, part):
            assert source.tell() < 3 * self.tell() + 6000
            return super().write(part)

    aes.decrypt_file(source, target := Target(), settings)
    assert target.getvalue() == data
