"""The code that plans exact walks for a GPU and launches their kernels."""
