"""NIST's CAVP response files and the examples of RFC 3686."""

import hashlib

import pytest
from aes_support import decrypt, encrypt, openssl
from support import shared_data

from modulon import VerificationError, aes
from modulon.device import registry
from modulon.selftest.aes import CHECKS, DIGESTS, IV, key_for, message

# These few need no data files. Each is a key, an IV, a plaintext and its ciphertext.
KNOWN = {
    # ECBMMT128.rsp, count 1
    "ECB": (
        "7723d87d773a8bbfe1ae5b081235b566",
        "",
        "1b0a69b7bc534c16cecffae02cc5323190ceb413f1db3e9f0f79ba654c54b60e",
        "ad5b089515e7821087c61652dc477ab1f2cc6331a70dfc59c9ffb0c723c682f6",
    ),
    # CBCMMT192.rsp, count 1
    "CBC": (
        "eab3b19c581aa873e1981c83ab8d83bbf8025111fb2e6b21",
        "f3d6667e8d4d791e60f7505ba383eb05",
        "9d4e4cccd1682321856df069e3f1c6fa391a083a9fb02d59db74c14081b3acc4",
        "51d44779f90d40a80048276c035cb49ca2a47bcb9b9cf7270b9144793787d53f",
    ),
    # CFB128MMT256.rsp, count 1
    "CFB": (
        "ae59254c66d8f533e7f5002ced480c33984a421d7816e27be66c34c19bfbc2a8",
        "821dd21653ece3af675cd25d26017ae3",
        "3cb4f17e775c2d6d06dd60f15d6c3a103e5131727f9c6cb80d13e00f316eb904",
        "ae375db9f28148c460f6c6b6665fcc2ff6b50b8eaf82c64bba8c649efd4731bc",
    ),
    # OFBMMT128.rsp, count 1
    "OFB": (
        "c9f4ce21b4c7daaa4f93e292dc605bc5",
        "5e5a8cf2808c720e01c1ed92d470a45d",
        "8e19c5cacd015a662e7f40cdecadbf79a68081c06d9544b41c2dd248e77633b4",
        "885dc48add7ee6a1839bc5c5e03beae071301ecf91a0111520cde0d3a112f5d2",
    ),
    # RFC 3686, test vector 3
    "CTR": (
        "7691be035e5020a8ac6e618529f9a0dc",
        "00e0017b27777f3f4a1786f000000001",
        "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f20212223",
        "c1cf48a89f2ffdd9cf4652e9efdb72d74540a42bde6d7836d59a5ceaaef3105325b2072f",
    ),
    # XTSGenAES128.rsp, count 301
    "XTS": (
        "394c97881abd989d29c703e48a72b397a7acf51b59649eeea9b33274d8541df4",
        "4b15c684a152d485fe9937d39b168c29",
        "2f3b9dcfbae729583b1d1ffdd16bb6fe2757329435662a78f0",
        "f3473802e38a3ffef4d4fb8e6aa266ebde553a64528a06463e",
    ),
}
# gcmEncryptExtIV128.rsp. The fields are key, IV, plaintext, aad, ciphertext and tag.
KNOWN_GCM = [
    (
        "fe0121f42e599f88ff02a985403e19bb",
        "3bb9eb7724cbe1943d43de21",
        "fd331ca8646091c29f21e5f0a1",
        "2662d895035b6519f3510eae0faa3900ad23cfdf",
        "59fe29b07b0de8d869efbbd9b4",
        "d24c3e9c1c73c0af1097e26061c857de",
    ),
    (
        "a5a10d0f6d323ca2b39596036afcdf7d",
        "52",
        "f85be0138fb4c19717633a5f37",
        "1b5f6c949cc5be523ae4732d12bb189ffaeadd91",
        "4ed45067f32cc97836908c6925",
        "80359250836667494cd27631de910bfa",
    ),
]


@pytest.mark.parametrize("mode", KNOWN)
def test_known_answers(device, mode):
    key, iv, plaintext, ciphertext = map(bytes.fromhex, KNOWN[mode])
    assert encrypt(mode, key, plaintext, iv, device=device)[0] == ciphertext
    assert decrypt(mode, key, ciphertext, iv, None, device=device) == plaintext


@pytest.mark.parametrize("fields", KNOWN_GCM, ids=["usual IV", "hashed IV"])
def test_known_answers_of_gcm(device, fields):
    key, iv, plaintext, aad, ciphertext, tag = map(bytes.fromhex, fields)
    assert aes.GCM(key).encrypt(plaintext, iv, aad, device=device) == (ciphertext, tag)
    assert aes.GCM(key).decrypt(ciphertext, iv, tag, aad, device=device) == plaintext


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
    for (mode, size), digest in DIGESTS.items():
        text, tag = openssl(mode, key_for(mode), message(mode, size), IV)
        assert hashlib.sha256(text + (tag or b"")).hexdigest().startswith(digest)


@pytest.mark.parametrize("name", CHECKS)
def test_selftest(device, name):
    CHECKS[name](registry.get(device))
