"""A small model of transformers gives the same logits after every way through a folder."""

import json

import pytest
from support import optional_module

from modulon import checkpoints


@pytest.mark.parametrize("shard_size", ["5GB", "8KB"])
def test_logits_are_equal(key, shard_size):
    transformers, torch = optional_module("transformers"), optional_module("torch")
    config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    model, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.arange(8)[None]
    model.save_pretrained("model", max_shard_size=shard_size)
    checkpoints.encrypt_folder("model", "enc", key)
    fields = json.loads(checkpoints.EncryptedFolder("enc", key).read("config.json"))
    from_memory = type(model).from_pretrained(
        None,
        config=transformers.AutoConfig.for_model(**fields),
        state_dict=checkpoints.load_folder("enc", key),
    )
    files = {"config.json": config.to_json_string()}
    checkpoints.save_folder(model.state_dict(), "enc", key, max_shard_size=shard_size, files=files)
    checkpoints.decrypt_folder("enc", "dec", key)
    from_files = transformers.AutoModelForCausalLM.from_pretrained("dec")
    model(tokens)  # on several threads, PyTorch's first tanh may differ from all later ones
    for other in (from_memory, from_files):
        assert torch.equal(other(tokens).logits, model(tokens).logits)
