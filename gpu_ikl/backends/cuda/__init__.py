"""The CUDA back end: launch code for the files in kernels/."""
