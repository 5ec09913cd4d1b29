"""The `cuda` back end. A frame is one launch of `ingest` and one replay of a recorded graph."""

from typing import Any

import numpy as np

from gpu_ikl.backends.arrays import ArrayEngine
from gpu_ikl.backends.cuda import device
from gpu_ikl.model import layout
from gpu_ikl.model.arrays import Array
from gpu_ikl.model.ingest import Coding, Frame
from gpu_ikl.model.layout import Geometry
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

INGEST_THREADS = 64
BLOCK_THREADS = 128
SCENE_THREADS = 512
PATCH_WIDTH, PATCH_HEIGHT = 32, 8


def defines(components: int, cell: int) -> dict[str, int]:
    """The constants that the kernels are built with. Settings are not among them: they are data."""
    names = {**vars(layout), **globals()}
    return {
        **{name: value for name, value in names.items() if name.isupper() and type(value) is int},
        **{f"TUNING_{name}": index for index, name in enumerate(Tuning._fields)},
        **{f"CODING_{name}": index for index, name in enumerate(Coding._fields)},
        "RANK": components,
        "CELL": cell,
    }


def input_defines(sample_bytes: int, channels: int, planar: bool) -> dict[str, int]:
    return {"SAMPLE_BYTES": sample_bytes, "CHANNELS": channels, "PLANAR": planar}


class CudaEngine(ArrayEngine):
    """`clean` and `update` act on the frame that the last `step` took."""

    def __init__(self, state: State, geometry: Geometry, tuning: Tuning) -> None:
        self._constants = device.empty(len(tuning), "float32")
        super().__init__(state, geometry, tuning)
        self._defines = defines(state.spread.shape[2], geometry.cell)
        self._control = device.empty(2, "int64")
        self._ingests: dict[tuple[Any, ...], tuple[device.Kernel, Array]] = {}

        cells = state.flags.size
        scratch = [device.empty(cells, kind) for kind in ("uint8", "int8", "int32")]
        scratch.append(device.empty((cells // 2, layout.TALLIES), "int32"))
        arguments = (*state, *scratch, self._control, self._constants, *geometry[1:3])

        def launch(file: str, name: str, grid: device.Dimensions, threads: int) -> device.Launch:
            kernel = device.kernel(file, name, self._defines)
            return device.Launch(kernel, (*grid, geometry.streams), (threads,), *arguments)

        rows, columns = geometry.cell_grid
        patches = (-(-columns // PATCH_WIDTH), -(-rows // PATCH_HEIGHT)), PATCH_WIDTH * PATCH_HEIGHT
        due = -(-geometry.blocks // layout.BATCH)
        self._score = launch("scoring.cu", "score_blocks", (geometry.blocks,), BLOCK_THREADS)
        self._clean = [
            launch("scene.cu", "assess_scene", (), SCENE_THREADS),
            launch("regions.cu", "mark_candidates", *patches),
            launch("regions.cu", "join_regions", *patches),
            launch("regions.cu", "tally_regions", *patches),
            launch("cleanup.cu", "draw_mask", *patches),
        ]
        self._update = launch("learning.cu", "update_blocks", (due,), BLOCK_THREADS)
        self._graph = device.Graph([self._score, *self._clean, self._update])

    @staticmethod
    def array_module() -> Any:
        return device.xp

    @staticmethod
    def adopt(array: Array) -> Array:
        if isinstance(array, np.ndarray) or not array.flags.c_contiguous:
            return device.upload(array)
        return array

    def retune(self, tuning: Tuning) -> None:
        super().retune(tuning)
        device.upload(np.array(tuning, "float32"), self._constants)

    def ingest(self, frame: Frame, slot: int) -> None:
        pixels, geometry = frame.pixels, self.geometry
        kind = (pixels.itemsize, pixels.shape[3], frame.cb is not None)
        if (kind, frame.coding) not in self._ingests:
            kernel = device.kernel("ingest.cu", "ingest", self._defines | input_defines(*kind))
            self._ingests[kind, frame.coding] = (
                kernel,
                device.upload(np.array(frame.coding, "float32")),
            )
        kernel, coding = self._ingests[kind, frame.coding]
        chroma = (pixels, pixels) if frame.cb is None else (frame.cb, frame.cr)
        self._mask = device.empty(geometry[:3], "uint8")
        device.Launch(
            kernel,
            (geometry.blocks, geometry.streams),
            (INGEST_THREADS,),
            *(pixels, *chroma, coding, self.state.recent, self.state.scene),
            *(self._control, self._mask, slot, geometry.height, geometry.width),
        )()

    def step(self, frame: Frame, slot: int) -> None:
        self.ingest(frame, slot)
        self._score()

    def clean(self) -> Array:
        for launch in self._clean:
            launch()
        return self._mask

    def update(self, slot: int) -> None:
        self._update()

    def process(self, frame: Frame, slot: int) -> Array:
        self.ingest(frame, slot)
        self._graph()
        return self._mask
