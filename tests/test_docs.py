"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from evaluation.labelled import footage, write_videos
from live import rig
from run.recordings import scene, write_video

from gpu_ikl.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def examples(language, find):
    return [
        pytest.param(example, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, example in enumerate(
            example for block in blocks(page, language) for example in find(block)
        )
    ]


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """The inputs that the examples name."""
    folder, images = tmp_path_factory.mktemp("named"), scene(60)[0]
    (folder / "recordings").mkdir()
    for name in ("street.mp4", "drive.mp4", "recordings/monday.mp4"):
        write_video(folder / name, images)
    for name in ("dataset/baseline/road", "my_clips/yard"):
        write_videos(folder / name, footage(44, empty=36))
    (zones,) = blocks(ROOT / "docs/events.md", "toml")
    (folder / "zones.toml").write_text(re.sub(r"\b(\d{2,3})0\b", r"\1", zones))  # a tenth the size
    return folder


@pytest.fixture
def user_folder(named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "user"))


@pytest.mark.parametrize("line", examples("sh", re.compile(r"^gpu-ikl ([^|\n]*)", re.M).findall))
def test_command_works(user_folder, line):
    name, *arguments = shlex.split(line, comments=True)
    if name == "live" or {"--ray", "--nvdec"} & {*arguments}:  # they need other machines
        assert main.commands[name].make_context(name, arguments).params
    else:
        result = CliRunner().invoke(main, [name, *arguments])
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("code", examples("python", lambda code: [code] * ("Watch" not in code)))
def test_python_example_finds_the_object(user_folder, code):
    assert CliRunner().invoke(main, ["run", "street.mp4", "-o", "out"]).exit_code == 0
    exec(code, names := {})
    if "mask" in names:
        assert (names["mask"][scene(60)[1][-1]] == 255).mean() > 0.9
    else:
        assert names["masks"].shape == (4, 480, 640)


def test_live_example_reports_an_event(user_folder):
    page = ROOT / "docs/live.md"
    (code,), (camera_file,) = blocks(page, "python"), blocks(page, "toml")
    printed = []

    def note(*values):
        printed.append(values)
        names["watch"].stop()

    with rig.mjpeg_camera() as camera:

        def on_loopback(text):
            return re.sub(r'"(rtsp://|/dev/).*"', f'"http://{camera.place}/video"', text)

        camera.frames = list(rig.footage(moving=True))
        Path("cameras.toml").write_text(on_loopback(camera_file))
        exec(on_loopback(code), names := {"print": note})
    assert printed[0][1] == "start"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
