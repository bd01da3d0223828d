"""The arrays of PyTorch, CuPy and NumPy, and the devices on which each library has them."""
