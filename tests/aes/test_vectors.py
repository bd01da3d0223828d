"""NIST's CAVP response files and the examples of RFC 3686."""

import hashlib

import pytest
from aes_support import decrypt, encrypt, openssl
from support import shared_data

from modulon import VerificationError, aes
from modulon.device import registry
from modulon.selftest import aes as known


def records(pattern, device):
    """Each record of the matching files, or on slow devices an even sample of them."""
    found = []
    for path in sorted(shared_data("aes").glob(pattern)):
        for paragraph in path.read_text().split("\n\n"):
            lines = [line for line in paragraph.splitlines() if line[:1].isalpha()]
            fields = {k.strip().upper(): v.strip() for k, _, v in (x.partition("=") for x in lines)}
            if "KEY" in fields:
                found.append(fields)
    assert len(found) > 200
    return found if device == "cpu" else found[::7]


def raw(record, *names):
    return [bytes.fromhex(record.get(name, "")) for name in names]


@pytest.mark.parametrize("mode", ["ECB", "CBC", "CFB", "OFB"])
def test_sp800_38a_modes(device, mode):
    for record in records(f"{mode}*.rsp", device):
        key, iv, plaintext, ciphertext = raw(record, "KEY", "IV", "PLAINTEXT", "CIPHERTEXT")
        assert encrypt(mode, key, plaintext, iv, device=device)[0] == ciphertext
        assert decrypt(mode, key, ciphertext, iv, None, device=device) == plaintext


def test_rfc_3686(device):
    paths = shared_data("aes").glob("aes-*-ctr.txt")
    lines = [line for path in paths for line in path.read_text().split() if line.count(":") == 5]
    assert len(lines) == 9
    for line in lines:
        key, block, plaintext, ciphertext = map(bytes.fromhex, line.split(":")[1:5])
        cipher = aes.CTR(key)
        assert cipher.encrypt(plaintext, block, device=device) == ciphertext
        assert cipher.decrypt(ciphertext, block[4:12], nonce=block[:4], device=device) == plaintext


def test_gcm(device):
    refused = 0
    for record in records("gcm*.rsp", device):
        key, iv, plaintext, aad, ciphertext, tag = raw(
            record, "KEY", "IV", "PT", "AAD", "CT", "TAG"
        )
        cipher = aes.GCM(key, tag_size=len(tag))
        if "FAIL" in record:
            refused += 1
            with pytest.raises(VerificationError):
                cipher.decrypt(ciphertext, iv, tag, aad, device=device)
        else:
            assert cipher.encrypt(plaintext, iv, aad, device=device) == (ciphertext, tag)
            assert cipher.decrypt(ciphertext, iv, tag, aad, device=device) == plaintext
    assert refused > 50


def test_xts(device):
    for record in records("XTS*.rsp", device):
        key, tweak, plaintext, ciphertext = raw(record, "KEY", "I", "PT", "CT")
        iv = tweak or int(record["DATAUNITSEQNUMBER"])
        assert aes.XTS(key).encrypt(plaintext, iv, device=device) == ciphertext
        assert aes.XTS(key).decrypt(ciphertext, iv, device=device) == plaintext


def test_the_selftest_digests_are_those_of_openssl():
    for (mode, size), digest in known.DIGESTS.items():
        text, tag = openssl(mode, known.key_for(mode), known.message(mode, size), known.IV)
        assert hashlib.sha256(text + (tag or b"")).hexdigest().startswith(digest)


@pytest.mark.parametrize("name", known.CHECKS)
def test_selftest(device, name):
    known.CHECKS[name](registry.get(device))
