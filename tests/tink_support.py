"""The real ``tink`` package as a peer, and Tink files in memory."""

import io
import json

from support import optional_module

from modulon import aes


def sealed(data, key, aad=b"", **options):
    file = io.BytesIO()
    aes.encrypt_file(io.BytesIO(data), file, key, aad, **options)
    return file.getvalue()


def opened(data, key, aad=b"", **options):
    file = io.BytesIO()
    aes.decrypt_file(io.BytesIO(data), file, key, aad, **options)
    return file.getvalue()


def document(key):
    return json.loads(json.dumps(key._document))


class Kept(io.BytesIO):
    def close(self):
        """Tink closes its output."""


class Tink:
    def __init__(self, text):
        tink = optional_module("tink")
        streaming_aead = optional_module("tink.streaming_aead")
        streaming_aead.register()
        token = optional_module("tink.secret_key_access").TOKEN
        handle = tink.json_proto_keyset_format.parse(text, token)
        self.primitive = handle.primitive(streaming_aead.StreamingAead)

    def encrypt(self, data, aad):
        file = Kept()
        with self.primitive.new_encrypting_stream(file, aad) as stream:
            stream.write(data)
        return file.getvalue()

    def decrypt(self, data, aad):
        with self.primitive.new_decrypting_stream(io.BytesIO(data), aad) as stream:
            return stream.read()
