"""The code that launches this folder's kernels on each kind of device."""
