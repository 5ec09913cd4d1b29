"""The method as array code, written once for NumPy and CuPy. Every twin is tested against it."""
