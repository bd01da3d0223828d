"""The modes of operation, on buffers and arrays."""
