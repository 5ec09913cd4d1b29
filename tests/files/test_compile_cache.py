import runpy

import numba
import numpy as np

from gpu_ikl.backends.cpu.compiler import compiled


def test_kernels_run_with_no_folder_to_cache_them_in(tmp_path, monkeypatch, caplog):
    (tmp_path / "kernel.py").write_text("def fill(array):\n    array[0] = 7\n")
    fill = runpy.run_path(str(tmp_path / "kernel.py"))["fill"]
    (blocked := tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    array = np.zeros(1)
    compiled(fill, (array,))(array)
    assert array[0] == 7
    assert "until NUMBA_CACHE_DIR names a writable folder" in caplog.text
