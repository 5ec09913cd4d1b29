"""Runs Python code on the shim under AddressSanitizer, which has to be loaded at start-up."""

import os
import subprocess
import sys
import textwrap

from . import build

# The compiler, started from that process, must not be sanitized itself.
PRELUDE = """\
import os, sys
del os.environ["LD_PRELOAD"]
import cuda_host
with cuda_host.installed():
    exec(sys.argv[1], {"__name__": "__main__"})
"""


def run_under_asan(code):
    """The finished process. A bad access gives a non-zero `returncode` and a report in `stderr`.

    The code runs with the shim installed, and can import the test modules.
    """
    libraries = (build.run("g++", f"-print-file-name=lib{name}.so") for name in ("asan", "stdc++"))
    environment = {
        **os.environ,
        build.ASAN_VARIABLE: "1",
        "LD_PRELOAD": " ".join(library.strip() for library in libraries),
        "ASAN_OPTIONS": "detect_leaks=0:redzone=1024",  # wide, to catch a whole row too far
        "PYTHONPATH": os.pathsep.join([*map(str, build.HERE.parents[:2]), *sys.path]),
    }
    command = [sys.executable, "-c", PRELUDE, textwrap.dedent(code)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
