"""By default, no kernel whose addresses or branches depend on a secret is ever launched."""

import io

import pytest
from aes_support import MODES, as_array, decrypt, encrypt, iv_for, key_for, noise, openssl

import modulon
from modulon import aes
from modulon.aes.backends import gpu_variants
from modulon.aes.backends.key import Key
from modulon.device import cpu, registry


@pytest.fixture
def launched(gpu, monkeypatch):
    """The labels of the AES kernels that run, on a GPU that has room for tables."""
    labels, launch = set(), gpu_variants.Kernel.launch

    def spy(kernel, *arguments, **options):
        labels.add(f"{kernel.program.label}.{kernel.name}")
        launch(kernel, *arguments, **options)

    monkeypatch.setattr(gpu_variants.Kernel, "launch", spy)
    if registry.get(gpu).target.on_cpu:
        monkeypatch.setattr(gpu_variants, "table_count", lambda _: 2)
    return labels


def with_tables(labels):
    return {label for label in labels if "table" in label or "hybrid" in label}


@pytest.mark.parametrize("mode", MODES)
def test_no_mode_uses_tables(gpu, launched, mode):
    key, iv, data = key_for(mode), iv_for(mode), noise(1 << 20 if mode == "GCM" else 1024)
    text, tag = encrypt(mode, key, data, iv, device=gpu)
    assert decrypt(mode, key, text, iv, tag, device=gpu) == data
    assert launched and not with_tables(launched)


def test_keystreams_and_files_use_no_tables(gpu, launched):
    aes.Keystream(bytes(16)).bytes(100, device=gpu)
    keyset, file = aes.Keyset.generate(), io.BytesIO()
    aes.encrypt_array(modulon.to_device(as_array(noise(5000)), gpu), file, keyset)
    file.seek(0)
    assert bytes(modulon.to_host(aes.decrypt_array(file, keyset, device=gpu))) == noise(5000)
    assert any("ghash" in label for label in launched) and not with_tables(launched)


def test_tables_on_request(gpu, launched):
    key, iv, data = key_for("CTR"), iv_for("CTR"), noise(1000)
    found = aes.CTR(key, bitsliced=False).encrypt(data, iv, device=gpu)
    assert found == openssl("CTR", key, data, iv)[0]
    assert bool(with_tables(launched)) == bool(gpu_variants.table_count(registry.get(gpu)))


@pytest.mark.parametrize("iv_size", [8, 12, 16])
def test_only_a_public_counter_indexes_the_cached_rounds(gpu, launched, iv_size, monkeypatch):
    monkeypatch.setattr("modulon.aes.backends.gpu.CACHING_BYTES", 8192)
    key, iv, data = key_for("GCM"), noise(iv_size), noise(10_000)
    cipher, (text, tag) = aes.GCM(key), openssl("GCM", key, data, iv)
    assert cipher.encrypt(data, iv, device=gpu) == (text, tag)
    assert cipher.encryptor(iv, device=gpu).update(data) == text
    parts = cipher.decryptor(iv, tag, device=gpu)
    assert parts.update(text) + parts.finalize() == data
    assert any("cached_ctr" in label for label in launched) == (iv_size == 12)


@pytest.mark.parametrize("size", [1000, 3 << 20, 17 << 20])
def test_the_cpu_is_told_that_a_hashed_counter_is_secret(size, monkeypatch):
    told, launch = [], cpu.launch

    def spy(kernel, *arguments, **options):
        assert "short" not in kernel  # those kernels take only public counters
        if kernel in ("aes.ctr", "aes.gcm", "aes.gcm_pieces") and options.get("record", True):
            told.append(options["secret_counters"])
        return launch(kernel, *arguments, **options)

    monkeypatch.setattr(cpu, "launch", spy)
    key, iv, data = key_for("GCM"), noise(16), as_array(noise(size))
    tag = aes.GCM(key).encrypt(data, iv, out=data)[1]
    assert (bytes(data), tag) == openssl("GCM", key, noise(size), iv)
    aes.GCM(key).decrypt(data, iv, tag, out=data)
    assert told and all(secret is True for secret in told)


def test_without_the_extension_a_key_is_not_expanded_in_python(monkeypatch):
    monkeypatch.setattr(registry, "has_extension", lambda: False)
    assert bytes(Key(noise(24)).schedule()).rstrip(b"\0") == noise(24)
    key, iv = key_for("GCM"), iv_for("GCM")
    assert aes.GCM(key).encrypt(b"abc", iv, device="python") == openssl("GCM", key, b"abc", iv)
