"""Forgeries, secrets and limits."""

import copy
import mmap
import pickle

import numpy as np
import pytest
from aes_support import MODES, as_array, encrypt, iv_for, key_for, noise

import modulon
from modulon import VerificationError, aes
from modulon.aes import reference
from modulon.aes.backends import backend_for, cpu, gpu_variants
from modulon.device import registry

KEY, IV = key_for("GCM"), iv_for("GCM")


def flipped(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def test_every_change_is_refused(device):
    text, tag = aes.GCM(KEY).encrypt(noise(50), IV, b"aad")
    good = {"key": KEY, "data": text, "iv": IV, "tag": tag, "aad": b"aad"}
    changes = [(name, flipped(value, at)) for name, value in good.items() for at in (0, -1)]
    changes += [("data", text[:-1]), ("data", text + b"\0"), ("aad", b"aad\0")]
    changes += [("tag", tag[:size]) for size in (0, 4, 12, 15)] + [("tag", tag + b"\0")]
    for name, value in changes:
        arguments = {**good, name: value}
        with pytest.raises(VerificationError):
            aes.GCM(arguments.pop("key")).decrypt(**arguments, device=device)


@pytest.mark.parametrize("resident", [False, True])
def test_a_bad_tag_leaves_no_plaintext(device, resident):
    data = as_array(noise(600 if device == "python" else 1_200_000))
    for shape, ivs in [(-1, IV), ((3, -1), [iv_for("GCM", seed) for seed in range(3)])]:
        text, tags = aes.GCM(KEY).encrypt(data.reshape(shape), ivs)
        bad = as_array(flipped(bytes(tags))).reshape(*text.shape[:-1], 16)
        source, out = text.copy(), np.ones_like(text)
        if resident:
            source, out = modulon.to_device(source, device), modulon.to_device(out, device)
        for target in (out, source):
            with pytest.raises(VerificationError):
                aes.GCM(KEY).decrypt(source, ivs, bad, out=target, device=device)
        assert not modulon.to_host(out).any()
        assert np.array_equal(modulon.to_host(source), text)


def test_a_bad_tag_leaves_no_plaintext_of_a_short_message():
    text, tag = aes.GCM(KEY).encrypt(noise(96), IV)
    own = bytearray(text)
    for out in (bytearray(text), np.ones((3, 4)), own):
        with pytest.raises(VerificationError):
            aes.GCM(KEY).decrypt(own, IV, flipped(tag), out=out)
        assert bytes(out) == (text if out is own else bytes(96))


def test_comparing_tags_leaves_no_copy_of_the_right_ones():
    """NumPy reuses small freed arrays as they are. Right tags XOR zeros are the right tags."""
    right = bytes(range(100, 180))  # made without NumPy, which would leave a copy of its own
    computed = np.frombuffer(bytearray(right), np.uint8).reshape(5, 16)
    backend = backend_for(registry.host())
    assert backend.first_wrong_tag(computed, np.zeros((5, 16), np.uint8)) == 0
    reused = [np.empty((5, 16), np.uint8) for _ in range(8)]
    assert not any(array.tobytes() == right for array in reused)


def test_an_interrupt_leaves_no_plaintext(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    data = as_array(noise(cpu.STREAMING_BYTES))
    text, tag = aes.GCM(KEY).encrypt(data, IV)
    monkeypatch.setattr(cpu.CpuBackend, "finish_tags", interrupt)
    with pytest.raises(KeyboardInterrupt):
        aes.GCM(KEY).decrypt(text, IV, tag, out=data)
    assert not data.any()


@pytest.mark.parametrize("mode", [*MODES, "Keystream"])
def test_keys_stay_out_of_sight_and_are_wiped(mode):
    key = key_for(mode)
    with getattr(aes, mode)(key) as cipher:
        schedules = [own.schedule() for own in getattr(cipher, "_keys", [cipher._key])]
        assert len(schedules) == (2 if mode == "XTS" else 1)
        assert key[:16] in schedules[0].tobytes()
        assert repr(cipher) == f"<AES-128-{mode}>"
        for leak in (pickle.dumps, copy.deepcopy):
            with pytest.raises(TypeError, match="pickled"):
                leak(cipher)
    assert not any(schedule.any() for schedule in schedules)
    use = cipher.bytes if mode == "Keystream" else cipher.encrypt
    with pytest.raises(ValueError, match="wiped"):
        use(*{"Keystream": [1], "ECB": [bytes(16)]}.get(mode, [bytes(16)] * 2))


@pytest.mark.parametrize("mode", MODES)
def test_no_back_end_keeps_a_key(device, mode):
    cipher, data = getattr(aes, mode)(key_for(mode)), as_array(noise(128))[::2]
    cipher.encrypt(data, *([] if mode == "ECB" else [iv_for(mode)]), device=device)
    schedule = cipher._key.schedule()
    del cipher  # a key is wiped when the last reference to it goes
    assert not schedule.any()


def test_a_wiped_key_is_refused_even_without_data():
    with aes.GCM(KEY) as gcm, aes.CTR(KEY) as ctr:
        parts = ctr.encryptor(bytes(16))
    for use in (lambda: ctr.encrypt(b"", bytes(16)), lambda: gcm.decryptor(IV), parts.finalize):
        with pytest.raises(ValueError, match="wiped"):
            use()


def test_a_dropped_cipher_wipes_its_round_keys():
    schedule = aes.CTR(KEY)._key.schedule()
    assert not schedule.any()


@pytest.mark.parametrize("mode", MODES)
def test_kernel_source_does_not_depend_on_the_key(gpu, mode):
    device, data = registry.get(gpu), noise(64)
    encrypt(mode, key_for(mode), data, iv_for(mode), device=gpu)
    compiled = set(device._programs)
    encrypt(mode, key_for(mode, 32), data, iv_for(mode, 9), device=gpu)
    assert set(device._programs) == compiled
    assert not any(program.generated for program in gpu_variants.programs(device.target))


def untouched_zeros(size):
    """Address space with no memory behind it."""
    try:
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    except OSError as error:
        return pytest.skip(f"cannot map {size} bytes: {error}")


def test_limits():
    with pytest.raises(ValueError, match="GCM allows 68,719,476,704"):
        aes.GCM(KEY).encrypt(untouched_zeros(2**36 - 31), IV)
    with pytest.raises(ValueError, match="GCM allows"):
        aes.GCM(KEY).encryptor(IV).update(untouched_zeros(2**36 - 31))
    with pytest.raises(ValueError, match="give a sector_size"):
        aes.XTS(noise(32)).encrypt(untouched_zeros(2**24 + 1), 0)
    with pytest.raises(ValueError, match=r"2\*\*128"):
        aes.XTS(noise(32)).encrypt(bytes(32), 2**128 - 1, sector_size=16)
    last = {"iv": bytes(8), "nonce": bytes(4), "offset": 16 * (2**32 - 2)}
    known = reference.encrypt_block(reference.expand_key(KEY), bytes(12) + b"\xff" * 4)
    assert aes.CTR(KEY).encrypt(bytes(16), **last) == known
    with pytest.raises(ValueError, match="RFC 3686"):
        aes.CTR(KEY).encrypt(bytes(17), **last)
    with pytest.raises(ValueError, match="RFC 3686"):
        aes.CTR(KEY).encryptor(**last).update(bytes(17))
