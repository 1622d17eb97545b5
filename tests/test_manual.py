"""The manual's examples run, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine.operators.registry import OPERATORS
from tests.models import zoo
from tests.models.making import Onnx, noise
from tests.photos import photo
from tests.service.running import running

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}


def examples():
    """Each Python block, and each shell command that calls a server or a model, with the reply shown after it."""
    for path, text in PAGES.items():
        for language, code, shown in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```\n(?:```json\n(.*?)^```)?", text):
            commands = re.findall(r"(?ms)^(?:curl|opserve compare|opserve inspect|opserve bench) .*?(?=^\S|\Z)", code)
            for example in [code] if language == "python" else commands:
                yield pytest.param(language, example, shown, id=path.stem)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the examples name."""
    zoo.copy_face_example(folder := tmp_path_factory.mktemp("manual"))
    shutil.copy(photo("rocket.jpg"), folder / "photo.jpg")
    (folder / "examples").mkdir()
    shutil.copy(photo("astronaut.png"), folder / "examples")
    shutil.copytree(folder / "examples", folder / "photos")
    (folder / "frame.nv12").write_bytes(bytes(1920 * 1620))
    np.save(folder / "x.npy", noise(1, 3, 8, 8))
    m = Onnx(x=[1, 3, 8, 8])
    m.save(folder / "model.onnx", m("Relu", "x"))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running(folder, "--models", folder) as server:
        yield server


@pytest.mark.parametrize(("language", "code", "shown"), list(examples()))
def test_example(server, folder, language, code, shown):
    code = re.sub(r"(localhost|127\.0\.0\.1|pc|board):8000", server.url.removeprefix("http://"), code)
    if "opencl" in code and "opencl" not in os.environ.get("TEST_TARGETS", ""):
        code = code.replace("opencl", "reference")
    shell = ["bash", "-ec", f'curl() {{ command curl --fail-with-body --silent "$@"; }}\n{code}']
    env = os.environ | {"no_proxy": "*", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        shell if language == "sh" else [sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    if shown:
        got, want = (json.loads(text, parse_float=lambda x: round(float(x), 2)) for text in (done.stdout, shown))
        assert all(got[name] == value for name, value in want.items() if name != "device"), got


def test_links():
    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", PAGES[path])
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path.name, file)
            assert not anchor or anchor in anchors(target), (path.name, file, anchor)


def test_every_operator_has_its_counterpart_in_acl():
    assert not [name for name in OPERATORS if f"`{name}`" not in PAGES[ROOT / "docs/acl.md"]]


def test_the_names_that_the_guide_from_acl_gives_are_ours():
    ours = "".join(PAGES[ROOT / f"docs/{page}.md"] for page in ("operators", "api", "graphs"))
    named = set(re.findall(r"`([a-z0-9_]+)`", PAGES[ROOT / "docs/acl.md"]))
    assert named - set(re.findall(r"\w+", ours)) <= {"configure", "half", "transpose_weights"}  # These are ACL's.
