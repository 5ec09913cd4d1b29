"""The baseline for the kernels: the array definition, run as plain CuPy calls."""

from gpu_ikl import BackgroundSubtractor
from gpu_ikl.backends.arrays import ArrayEngine
from gpu_ikl.backends.cuda.engine import CudaEngine


class CupyArrayEngine(ArrayEngine):
    array_module = staticmethod(CudaEngine.array_module)
    adopt = staticmethod(CudaEngine.adopt)


def array_subtractor() -> BackgroundSubtractor:
    model = BackgroundSubtractor(backend="cuda")
    model._engine_class = CupyArrayEngine
    return model
