"""Encrypted files and their keys, in the formats of Tink and OpenSSL."""
