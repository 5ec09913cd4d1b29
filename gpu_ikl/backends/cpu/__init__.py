"""Numba twins of the hot operations. Each module mirrors its namesake in `gpu_ikl.model`."""
