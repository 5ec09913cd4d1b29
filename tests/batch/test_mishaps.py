"""The real command and its worker processes, killed and starved of disk."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from batch.batches import (
    CUT_FLAGS,
    after_each_piece,
    invoke,
    result_in,
    saved_pieces,
    start_command,
    wait_until,
)

from gpu_ikl.batch.driver import WORK

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers in /proc")


def start(long, out, **options):
    return start_command("batch", long, "-o", out, "--workers", 2, *CUT_FLAGS, **options)


def workers_of(command):
    children = Path(f"/proc/{command.pid}/task/{command.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in _command_line(pid)]


def _command_line(pid):
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_takes_its_workers_along_and_can_be_continued(
    long, undisturbed, tmp_path, monkeypatch, inline, how
):
    with start(long, tmp_path) as command:
        wait_until(lambda: len(saved_pieces(tmp_path)) >= 20)
        workers = workers_of(command)
        command.send_signal(how)
        output = command.communicate(timeout=60)[0]
    assert len(workers) == 2
    wait_until(lambda: not any(map(_command_line, workers)))
    assert command.returncode == (-how if how == signal.SIGKILL else 1)
    assert "Traceback" not in output
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {WORK}

    saved = saved_pieces(tmp_path)
    redone = []
    after_each_piece(monkeypatch, lambda piece: redone.append(str(piece.number)))
    invoke("batch", long, "-o", tmp_path, *CUT_FLAGS)
    assert redone
    assert not {path.name for path in saved} & {*redone}
    assert result_in(tmp_path / "long") == undisturbed
    assert not (tmp_path / WORK).exists()


def test_a_dead_worker_is_replaced(long, undisturbed, tmp_path):
    with start(long, tmp_path) as command:
        wait_until(lambda: len(saved_pieces(tmp_path)) >= 20)
        os.kill(workers_of(command)[0], signal.SIGKILL)
        output = command.communicate(timeout=180)[0]
    assert command.returncode == 0, output
    assert result_in(tmp_path / "long") == undisturbed


def test_a_write_that_fails_leaves_no_result_and_can_be_continued(
    long, undisturbed, tmp_path, inline
):
    import resource

    def limit_files():  # each piece's masks fit, but not all of them together
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(undisturbed["masks.mkv"]) - 100,) * 2)

    flags = (*CUT_FLAGS, "--checkpoint", 1000)
    with start_command("batch", long, "-o", tmp_path, *flags, preexec_fn=limit_files) as command:
        output = command.communicate(timeout=180)[0]
    assert command.returncode == 1
    assert "File too large" in output
    assert "Traceback" not in output
    assert not list((tmp_path / "long").glob("*"))
    invoke("batch", long, "-o", tmp_path, *CUT_FLAGS)
    assert result_in(tmp_path / "long") == undisturbed
