"""Encrypted folders: their rule, what they refuse, and what survives a failure."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checkpoint_support import noise, summary, tree
from fuzzing import damaged
from hypothesis import given
from support import optional_module
from tink_support import opened, sealed

from modulon import VerificationError, aes, checkpoints
from modulon.checkpoints import folders, manifest
from modulon.errors import InputError, InputTypeError
from modulon.io import atomic_folders

TENSORS = {name: noise(5000, np.int16, seed) for seed, name in enumerate("cab")}
FIRST, SECOND = (f"model-0000{n}-of-00003.safetensors.enc" for n in (1, 2))
INDEX = "model.safetensors.index.json"


def save(key, folder="enc", tensors=TENSORS, **options):
    options = {"max_shard_size": 10_000, "files": {"config.json": "{}"}} | options
    checkpoints.save_folder(tensors, folder, key, **options)


def load(key, folder="enc", **options):
    return summary(checkpoints.load_folder(folder, key, "numpy", **options))


def make(folder, contents):
    for name, data in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)


def plain(key, tensors):
    return opened(checkpoints.save(tensors, key), key)


def names_here():
    return sorted(path.name for path in Path().iterdir())


def test_the_published_rule_reads_a_folder(key):
    save(key, files={"sub/50%.txt": "é"}, aad=b"v1")
    fields = json.loads(opened(Path("enc/modulon.manifest").read_bytes(), key, b"modulon-folder"))
    assert (fields["format"], fields["version"], len(fields["files"])) == ("modulon-folder", 1, 5)
    aad = f"modulon-folder/{fields['id']}/sub/50%.txt//v1".encode()
    assert opened(Path("enc/sub%2F50%25.txt.enc").read_bytes(), key, aad) == "é".encode()


def test_shards_are_those_of_transformers(key):
    save(key, tensors=TENSORS | {"d": noise(30_000), "e": noise(1)}, max_shard_size="19.6 KiB")
    checkpoints.decrypt_folder("enc", "dec", key)
    index = json.loads(Path("dec", INDEX).read_text())
    assert index == {
        "metadata": {"total_size": 60_001},
        "weight_map": {
            name: f"model-0000{number}-of-00004.safetensors"
            for name, number in zip("cabde", "11234", strict=True)
        },
    }
    shard = optional_module("safetensors.numpy").load_file("dec/" + index["weight_map"]["b"])
    assert summary(shard) == summary({"b": TENSORS["b"]})


def test_shards_load_on_a_gpu(key, gpu):
    save(key, device=gpu)
    loaded = checkpoints.load_folder("enc", key, "numpy" if gpu == "opencl" else "cupy", gpu)
    assert summary(loaded) == summary(TENSORS)


def test_pytorchs_shards_say_so(key):
    tensors = {"w": optional_module("torch").ones(2)}
    checkpoints.save_folder(tensors, "enc", key, {"step": "9"})
    with checkpoints.EncryptedFolder("enc", key).safe_open("model.safetensors") as file:
        assert file.metadata() == {"format": "pt", "step": "9"}


def swap(first, second):
    Path(first).rename("spare")
    Path(second).rename(first)
    Path("spare").rename(second)


def flip(path, place):
    data = bytearray(Path(path).read_bytes())
    data[place] ^= 1
    Path(path).write_bytes(data)


CHANGES = {
    "swapped": (lambda: swap(f"enc/{FIRST}", f"enc/{SECOND}"), "does not belong"),
    "stale": (lambda: shutil.copy(f"old/{SECOND}", "enc"), f"{SECOND} does not belong"),
    "stale config": (lambda: shutil.copy("old/config.json.enc", "enc"), "config.json.enc does"),
    "stale manifest": (lambda: shutil.copy("old/modulon.manifest", "enc"), "does not belong"),
    "renamed": (lambda: Path("enc", FIRST).rename("enc/other.enc"), f"lacks '{FIRST}'"),
    "added": (lambda: shutil.copy(f"enc/{FIRST}", "enc/more.enc"), "not list, 'more.enc'"),
    "added plain": (lambda: Path("enc/config.json").touch(), "not list, 'config.json'"),
    "missing": (lambda: Path("enc", SECOND).unlink(), f"lacks '{SECOND}'"),
    "no manifest": (lambda: Path("enc/modulon.manifest").unlink(), "lost its modulon.manifest"),
    "cut": (lambda: os.truncate(f"enc/{SECOND}", 8192), "does not belong"),
    "changed": (lambda: flip(f"enc/{SECOND}", 5000), "segment 1"),
    "changed manifest": (lambda: flip("enc/modulon.manifest", 50), "modulon.manifest"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_folder_is_refused_and_leaves_no_plaintext(key, change):
    save(key, "old")
    save(key)
    apply, cause = CHANGES[change]
    apply()
    with pytest.raises(VerificationError, match=cause):
        load(key)
    with pytest.raises(VerificationError, match=cause):
        checkpoints.decrypt_folder("enc", "dec", key)
    assert names_here() == ["enc", "old"]


def test_the_key_and_the_associated_data_must_be_right(key):
    save(key, aad=b"v2")
    assert load(key, aad=b"v2") == summary(TENSORS)
    for keyset, aad in ((key, b"v1"), (key, b""), (aes.Keyset.generate(), b"v2")):
        with pytest.raises(VerificationError, match="associated data is wrong"):
            load(keyset, aad=aad)


ESCAPES = ["../x", "a/../../x", "/x", "..\\x", "C:x", "a\0b", "", ".", "a//b", "a/", "\ud800"]


def forge(key, **changes):
    fields = {"format": "modulon-folder", "version": 1, "id": "0" * 32, "files": ["a"]} | changes
    make("enc", {"modulon.manifest": sealed(json.dumps(fields).encode(), key, manifest.AAD)})


@pytest.mark.parametrize("name", [*ESCAPES, "x" * 252])
def test_no_name_leads_out_of_the_folder(key, name):
    with pytest.raises(InputError, match="file name"):
        save(key, files={name: b""})
    forge(key, files=[name])
    with pytest.raises(InputError, match="file name"):
        checkpoints.decrypt_folder("enc", "dec", key)
    assert names_here() == ["enc"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"version": True}, "not of the format"),
        ({"id": "a/b"}, "hexadecimal"),
        ({"files": "a"}, "list of names"),
        ({"files": []}, "at least one"),
        ({"files": ["a", "a"]}, "two files"),
        ({"files": ["a/b/c", "a"]}, "a file and a folder"),
        ({"files": ["," * 2_200_000]}, "a million entries"),
    ],
)
def test_a_false_manifest_is_refused(changes, cause):
    forge(key := aes.Keyset.generate(), **changes)
    with pytest.raises(InputError, match=cause):
        checkpoints.EncryptedFolder("enc", key)


@given(damaged(manifest.Manifest("0" * 32, ("a/b", "c.json")).encode()))
def test_a_damaged_manifest_is_refused_or_harmless(text):
    try:
        names = manifest.decode(text).names
    except InputError:
        return
    assert all(Path.cwd() in Path(name).resolve().parents for name in names)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        *(({"weight_map": {"a": name}}, "no file of the folder") for name in ESCAPES[:6]),
        ({"weight_map": {"b": "1.safetensors"}}, "puts 'b' in 1.safetensors"),
        ({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}, "two shards"),
        ({"weight_map": {"a": 1}}, "no weight_map"),
        ({"weight_map": {}}, "no weight_map"),
        (b'{"weight_map": {"a": "1.safetensors", "a": "2.safetensors"}}', "a key twice"),
        (b'{\n"weight_map": }', "not valid JSON.*line 2"),
        (b"[" * 200_000, "not a JSON object"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_index_must_agree_with_the_folder(key, index, cause):
    text = index if isinstance(index, bytes) else json.dumps(index).encode()
    one, both = plain(key, {"a": noise(1)}), plain(key, dict.fromkeys("ab", noise(1)))
    make("model", {INDEX: text, "1.safetensors": one, "2.safetensors": both, "../x": one})
    checkpoints.encrypt_folder("model", "enc", key)
    with pytest.raises(InputError, match=cause):
        load(key)


def test_a_folder_of_several_models_needs_a_name(key):
    index = json.dumps({"weight_map": {"a": "1.safetensors"}}, indent=1).replace("\n", "\r\n")
    make("model/unet", {"u.safetensors.index.json": index.encode("utf-8-sig")})
    make("model/unet", {"1.safetensors": plain(key, {"a": noise(2)})})
    checkpoints.encrypt_folder("model", "enc", key)
    assert load(key) == summary({"a": noise(2)})
    make("model/vae", {"v.safetensors": plain(key, TENSORS)})
    checkpoints.encrypt_folder("model", "enc", key)
    with pytest.raises(InputError, match="pass one as name="):
        load(key)
    assert load(key, name="vae/v.safetensors") == summary(TENSORS)
    with pytest.raises(FileNotFoundError):
        load(key, name="../model/vae/v.safetensors")


def test_a_working_folder_goes_through_the_commands(cli):
    contents = {"config.json": b"{}", "empty": b"", ".gitattributes": b"*", "a/b/é %2F.txt": b"1"}
    make("model", contents | {".git/HEAD": b"", ".cache/huggingface/lock": b""})
    Path("model/link").symlink_to("config.json")
    assert cli("keygen", "-o", "model/key.json")[0] == 0
    options = "--key", "model/key.json", "--aad", "v1"
    status, _, errors = cli("encrypt", "model", "-o", "model/enc/", *options)
    assert (status, errors) == (
        0,
        "modulon: warning: key.json is the key's file, and is left out\n",
    )
    assert "--force replaces it" in cli("encrypt", "model", "-o", "model/enc", *options)[2]
    assert cli("encrypt", "model", "-o", "model/enc", "--force", *options)[0] == 0
    assert cli("decrypt", "model/enc", "-o", "dec", *options) == (0, "", "")
    assert tree("dec") == contents | {"link": b"{}"}
    modes = {(x.is_dir(), stat.S_IMODE(x.stat().st_mode)) for x in Path().glob("dec/**/*")}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert stat.S_IMODE(Path("dec").stat().st_mode) == 0o700
    for arguments, cause in [
        (["decrypt", "model/enc", "-o", "dec", "--force"], "is not empty"),
        (["decrypt", "model/enc", "-o", "model/enc/dec"], "is in the encrypted folder"),
        (["decrypt", "dec", "-o", "other"], "not an encrypted folder"),
        (["encrypt", "dec/a", "-o", "dec", "--force"], "holds the input folder"),
        (["encrypt", "dec", "-o", "model", "--force"], "is not replaced"),
        (["encrypt", "dec", "-o", "model/empty", "--force"], "model/empty: Not a directory"),
        (["encrypt", "dec", "-o", "absent/enc"], "absent/enc: No such file"),
        (["encrypt", "dec"], "-o FOLDER"),
        (["encrypt", "dec", "-o", "other", "--format", "openssl"], "single files"),
    ]:
        status, _, errors = cli(*arguments, *options)
        assert status == 1
        assert cause in errors
    assert names_here() == ["dec", "model"]


def test_progress_counts_every_byte(key):
    make("model", {"a": bytes(9000), "b/c": bytes(5)})
    read = []
    checkpoints.encrypt_folder("model", "enc", key, progress=read.append)
    assert sum(read) == 9005


def as_snapshot(folder, repository):
    """Lay a flat folder out as Hugging Face's cache does."""
    snapshot = Path("hub", repository, "snapshots", "1f")
    snapshot.mkdir(parents=True)
    for number, (name, data) in enumerate(tree(folder).items()):
        make(f"hub/{repository}/blobs", {str(number): data})
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    return snapshot


def test_snapshots_of_a_hub_are_encrypted_and_loaded(key):
    make("model", {"model.safetensors": plain(key, TENSORS), "config.json": b"{}"})
    checkpoints.encrypt_folder(as_snapshot("model", "plain"), "enc", key)
    make("enc", {".gitattributes": b""})
    snapshot = as_snapshot("enc", "encrypted")
    assert load(key, snapshot) == summary(TENSORS)
    folder = checkpoints.EncryptedFolder(snapshot, key)
    with folder.open("config.json") as file:
        assert (folder.read("config.json"), file.seek(1), file.read()) == (b"{}", 1, b"}")


@pytest.mark.parametrize(
    ("make_odd", "cause"),
    [
        (lambda path: path.symlink_to("../outside"), "leads out of the folder"),
        (lambda path: path.symlink_to(".."), "leads out of the folder"),
        (lambda path: path.symlink_to("."), "neither a regular file"),
        (os.mkfifo, "neither a regular file"),
    ],
)
def test_links_out_of_a_folder_and_pipes_are_refused(key, make_odd, cause):
    save(key)
    Path("enc", FIRST).rename("outside")
    make_odd(Path("enc", FIRST))
    with pytest.raises(InputError, match=cause):
        load(key)
    with pytest.raises(InputError, match=cause):
        checkpoints.encrypt_folder("enc", "twice", key)


@pytest.fixture(params=["exchange", "two renames"])
def file_system(request, monkeypatch):
    if request.param != "exchange":
        monkeypatch.setattr(atomic_folders, "_exchange", lambda first, second: False)


def test_a_save_replaces_a_folder_whole_or_not_at_all(key, file_system):
    Path("real").mkdir(0o750)
    Path("enc").symlink_to("real")
    save(key, aad=b"step 1")
    before = tree("real")
    with pytest.raises(InputError, match="masked"):
        save(key, tensors=TENSORS | {"last": np.ma.masked_all(1)})
    assert tree("real") == before
    save(key, tensors={"new": noise(3)})
    assert sorted(tree("real")) == ["config.json.enc", "model.safetensors.enc", "modulon.manifest"]
    assert load(key) == summary({"new": noise(3)})
    assert (names_here(), Path("real").stat().st_mode & 0o777) == (["enc", "real"], 0o750)


def test_replacing_deletes_nothing_but_the_folders_own_files(key):
    save(key)
    before = tree("enc")
    with pytest.raises(InputError, match="encrypted folder of this key"):
        save(aes.Keyset.generate(), overwrite=True)
    for stranger in ("key.json", "notes.enc", ".gitattributes"):
        key.save(f"enc/{stranger}")
        with pytest.raises(InputError, match=f"would delete enc/{stranger}"):
            save(key, overwrite=True)
        Path("enc", stranger).unlink()
    Path("enc", FIRST).chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        save(key)
    with pytest.raises(InputError, match="current folder"):
        save(key, ".")
    assert tree("enc") == before


def test_what_happens_during_a_save_is_respected(key):
    make("model", {"a": b"1"})
    save(key)

    def meddle(count):
        Path("enc/notes").touch()
        with pytest.raises(InputError, match="another process or thread is writing enc"):
            save(key)

    with pytest.raises(InputError, match="would delete enc/notes"):
        checkpoints.encrypt_folder("model", "enc", key, progress=meddle)
    Path("enc/notes").unlink()
    assert load(key) == summary(TENSORS)


def test_a_replaced_folder_keeps_its_permissions(key, file_system):
    save(key)
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in (Path("enc"), *Path("enc").iterdir()):
        os.chown(path, *owner)
        path.chmod(0o750 if path.is_dir() else 0o660)
    for replace in (lambda: save(key), lambda: checkpoints.reencrypt_folder("enc", key)):
        replace()
        found = [path.stat() for path in (Path("enc"), *Path("enc").iterdir())]
        assert {(x.st_uid, x.st_gid) for x in found} == {owner}
        assert [stat.S_IMODE(x.st_mode) for x in found] == [0o750] + [0o660] * 6


def test_a_reader_tells_a_new_save_from_damage(key, file_system, monkeypatch):
    save(key)
    earlier, newer = checkpoints.EncryptedFolder("enc", key), {"new": noise(3)}
    saves, get_tensors = [newer], checkpoints.safe_open.get_tensors

    def overtaken(file):
        if saves:
            save(key, tensors=saves.pop())
        return get_tensors(file)

    monkeypatch.setattr(checkpoints.safe_open, "get_tensors", overtaken)
    assert load(key) == summary(newer)
    for read in (earlier.read, earlier.open, lambda name: earlier.safe_open(name, "numpy")):
        for name in ("config.json", INDEX):
            with pytest.raises(VerificationError, match="enc was replaced"):
                read(name)


def test_a_file_system_that_loses_a_name_is_noticed(key, monkeypatch):
    def ignoring_case(source, target, *arguments, **options):
        aes.encrypt_file(source, target.with_name(target.name.lower()), *arguments, **options)

    make("model", {"a": b"1", "A": b"2"})
    monkeypatch.setattr(folders, "encrypt_file", ignoring_case)
    with pytest.raises(InputError, match=r"does not keep the name 'A\.enc'"):
        checkpoints.encrypt_folder("model", "enc", key)
    assert names_here() == ["model"]


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files without names")
@pytest.mark.parametrize(("most", "named"), [(3, set()), (2, {"small"})])
def test_plaintext_has_no_name_while_a_folder_is_decrypted(key, monkeypatch, most, named):
    contents, seen = {"a/large": bytes(9000), "b": bytes(5000), "small": b"1"}, set()
    make("model", contents)
    checkpoints.encrypt_folder("model", "enc", key)
    monkeypatch.setattr(folders, "MOST_UNNAMED_FILES", most)
    hidden = atomic_folders.work_folder("dec") / "new"
    checkpoints.decrypt_folder("enc", "dec", key, progress=lambda _: seen.update(tree(hidden)))
    assert (seen, tree("dec")) == (named, contents)


KILLED = """
import os, signal, sys
import numpy as np
from modulon import checkpoints, cli
from modulon.checkpoints import folders
from modulon.checkpoints.backends import sources
from modulon.io import atomic_folders

def dying(function, calls, number=signal.SIGKILL):
    left = iter(range(calls))
    def call(*arguments, **options):
        if next(left, None) is None:
            os.kill(os.getpid(), number)
        return function(*arguments, **options)
    return call

tensors = {name: np.zeros(9000) for name in "xyz"}
if sys.argv[1] == "decrypting":
    folders.tink.decrypt = dying(folders.tink.decrypt, 2, signal.SIGTERM)
    cli.main(["decrypt", "enc", "-o", "dec", "--key", "key.json"])
elif sys.argv[1] == "renaming":
    atomic_folders._exchange = lambda first, second: False
    atomic_folders.Path.rename = dying(atomic_folders.Path.rename, 1)
else:
    sources.finished_bytes = dying(sources.finished_bytes, 2)
if sys.argv[1] == "one file":
    checkpoints.save_file(tensors, "model.enc", "key.json")
checkpoints.save_folder(tensors, "enc", "key.json", max_shard_size=1)
"""


@pytest.mark.parametrize("moment", ["one file", "writing", "renaming", "decrypting"])
def test_a_kill_leaves_the_earlier_checkpoint_whole(key, moment):
    key.save("key.json")
    save(key)
    checkpoints.save_file(TENSORS, "model.enc", key)
    status = subprocess.run([sys.executable, "-c", KILLED, moment], check=False).returncode
    assert status == (128 + signal.SIGTERM if moment == "decrypting" else -signal.SIGKILL)
    assert Path("enc").exists() == (moment != "renaming")
    assert load(key) == summary(TENSORS)
    Path("enc").mkdir(exist_ok=True)  # as a training script does when it starts again
    assert load(key) == summary(checkpoints.load_file("model.enc", key, "np")) == summary(TENSORS)
    with pytest.raises(FileExistsError):  # even a save that is refused tidies up
        save(key, overwrite=False)
    assert [x for x in names_here() if "model" not in x] == ["enc", "key.json"]
    assert load(key) == summary(TENSORS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_shard_size": "5 gigs"}, "write it as"),
        ({"max_shard_size": 0}, "at least 1"),
        ({"max_shard_size": 5e9}, "must be an integer"),
        ({"files": ["config.json"]}, "must be a dict"),
        ({"files": {"config.json": {}}}, r"files\['config.json'\]"),
        ({"files": {INDEX: "{}"}}, "a name for the tensors"),
        ({"folder": ""}, "must name a folder"),
        ({"folder": "/"}, "mount point"),
        ({"folder": None}, "must be a path"),
    ],
)
def test_bad_arguments_are_refused(key, options, cause):
    with pytest.raises((InputError, InputTypeError), match=cause):
        save(key, **options)
    assert names_here() == []
