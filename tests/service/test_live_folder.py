"""The server follows its folder."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from threading import Event

import httpx
import numpy as np
import pytest

from engine import Engine
from engine.runtime.repository import Repository
from service.core.jobs import Jobs
from service.core.models import Models
from service.core.settings import Settings
from tests.models.detectors import LABELS, LETTERBOX, as_ultralytics, save_classifier, save_detector, save_task
from tests.models.making import Onnx, noise
from tests.service.running import eventually, running
from tests.service.test_answers import picture

X = {"inputs": {"x": {"data_type": "F32", "data": [1]}}}
USER = """{"version": 1, "inputs": {"x": {}}, "outputs": {"y": "n.Mul0"},
           "nodes": [{"name": "n", "model": "times", "inputs": {"x": "x"}}]}"""


def save_times(path, factor):
    m = Onnx(x=[1])
    return m.save(path, m("Mul", "x", [float(factor)]))


def settle(repository):
    """A change is taken at the second look."""
    assert repository.staged() is None
    staged = repository.staged()
    for name in staged.in_order():
        staged.version(name)
    repository.adopt(staged)


def factor(repository, name):
    (y,) = repository.model(name).run({"x": np.float32([1])}).values()
    return y.array.item()


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "models").mkdir()
    save_times(folder / "times.onnx", 2)
    (folder / "user.json").write_text(USER)
    repository = Repository(folder, Engine("cpu", 1).planner)
    assert factor(repository, "user") == 2
    return repository


@pytest.mark.parametrize("put", [shutil.copy, shutil.move, lambda new, old: old.unlink() or old.symlink_to(new)])
def test_a_model_is_swapped_with_the_graphs_that_use_it(repository, tmp_path, put):
    in_flight = repository.model("user")
    put(save_times(tmp_path / "new", 3), tmp_path / "models/times.onnx")
    settle(repository)
    assert (factor(repository, "times"), factor(repository, "user")) == (3, 3)
    assert in_flight.run({"x": np.float32([1])})["y"].array.item() == 2
    assert repository.staged() is repository.staged() is None


def test_a_file_that_is_still_growing_waits(repository, tmp_path):
    for size in range(3):
        (tmp_path / "models/times.onnx").write_bytes(bytes(size))
        assert repository.staged() is None


def test_a_broken_replacement_leaves_the_old_one_serving(repository, tmp_path):
    (path := tmp_path / "models/times.onnx").write_bytes(b"broken")
    settle(repository)
    assert factor(repository, "times") == factor(repository, "user") == 2
    assert "cannot be loaded" in repository.version("times").stale_reason
    assert repository.staged() is repository.staged() is None
    save_times(path, 4)
    settle(repository)
    assert (factor(repository, "user"), repository.version("times").stale_reason) == (4, None)


def test_a_graph_goes_and_comes_with_its_model(repository, tmp_path):
    (path := tmp_path / "models/times.onnx").unlink()
    settle(repository)
    assert (repository.names, bool(repository.version("user").error)) == (["user"], True)
    save_times(path, 5)
    settle(repository)
    assert factor(repository, "user") == 5


def test_the_links_of_a_config_map_and_its_label_file(tmp_path):
    for version, labels in ("..1", "a\nb\nc"), ("..2", "x\ny\nz"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "labels.txt").write_text(labels)
    save_detector(tmp_path / "net.onnx", "yolo")
    save_task(tmp_path / "task.json", "net", labels="labels.txt")
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "labels.txt").symlink_to("..data/labels.txt")
    repository = Repository(tmp_path, Engine("cpu", 1).planner)
    assert repository.model("task").labels == tuple("abc")
    (tmp_path / "..next").symlink_to("..2")
    (tmp_path / "..next").rename(tmp_path / "..data")
    settle(repository)
    assert repository.model("task").labels == tuple("xyz")


def save_dense(folder, seed):
    """Its weights take 1 MiB."""
    m = Onnx(x=[1, 512])
    m.save(folder / "dense.onnx", m("MatMul", "x", noise(512, 512, seed=seed)))


def packed_mebibytes(planner):
    return sum(packed.nbytes for packed in planner.store._packed.values()) >> 20


def test_swapped_and_removed_models_free_their_plans_and_weights(tmp_path):
    save_dense(tmp_path, 0)
    models = Models(Jobs(Settings(models=tmp_path, backend="cpu")))
    planner = models.jobs.engine.planner
    models.load_all()
    for seed in 1, 2, 3, None:
        save_dense(tmp_path, seed) if seed else (tmp_path / "dense.onnx").unlink()
        assert [models.take_changes(), models.take_changes()] == [False, True]
        assert packed_mebibytes(planner) == bool(seed)
    assert planner.cache.nbytes == planner.cache.resident_bytes == 0


def test_a_new_file_that_fails_once_it_is_planned_frees_its_plans_and_weights(tmp_path):
    def fail(name, version):
        raise MemoryError

    save_dense(tmp_path, 0)
    models = Models(Jobs(Settings(models=tmp_path, backend="cpu")))
    models.load_all()
    models.rehearsals.append(fail)
    for seed in 1, 2:
        save_dense(tmp_path, seed)
        assert [models.take_changes(), models.take_changes()] == [False, True]
        assert models.version("dense").stale_reason
        assert packed_mebibytes(models.jobs.engine.planner) == 1


@pytest.mark.parametrize("head", ["yolo", "yolox", None])
def test_swapped_tasks_leave_no_plans_behind(tmp_path, head):
    def save():
        if head:
            save_detector(tmp_path / "net.onnx", head)
        else:
            save_classifier(tmp_path / "net.onnx")

    save()
    stated = {"head": head} if head else {"task": "classification"}
    save_task(tmp_path / "task.json", "net", labels=LABELS, preprocess=LETTERBOX, **stated)
    models, counts = Models(Jobs(Settings(models=tmp_path, backend="cpu"))), []
    models.load_all()
    for _ in range(2):
        if head:
            models.version("task").task.down_to(0.01).run({"frame": np.zeros((48, 64, 3), np.uint8)})
        save()
        assert [models.take_changes(), models.take_changes()] == [False, True]
        assert models.version("task").task
        counts.append(len(models.jobs.engine.planner.cache._entries))
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_no_request_fails_during_swaps(tmp_path):
    (folder := tmp_path / "models").mkdir()
    save_times(folder / "times.onnx", 1)
    with running(tmp_path, "--models", folder) as server, ThreadPoolExecutor(1) as pool:
        http, stop = server.http, Event()

        def label(client=http):
            reply = client.post("/v1/vision/detection", content=picture())
            return reply.json()["predictions"][0]["label"] if reply.status_code == 200 else reply.status_code

        def keep_asking():
            with httpx.Client(base_url=server.url, timeout=120) as client:
                return {label(client) for _ in takewhile(lambda _: not stop.wait(0.01), range(100_000))}

        assert label() == 404
        save_detector(folder / "yolo.onnx", "yolo", as_ultralytics(names="ab0"))
        eventually(lambda: label() == "0")
        seen = pool.submit(keep_asking)
        try:
            for number in "12":
                assert http.post("/v1/models/times", json=X).json()["outputs"]["Mul0"]["data"] == [int(number)]
                save_times(folder / "times.onnx", int(number) + 1)
                shutil.copy(
                    save_detector(tmp_path / "new", "yolo", as_ultralytics(names=f"ab{number}")), folder / "yolo.onnx"
                )
                eventually(lambda number=number: label() == number)
            (folder / "yolo.onnx").write_bytes(b"broken")
            eventually(lambda: 'opserve_model_stale{model="yolo"} 1' in http.get("/metrics").text)
        finally:
            stop.set()
        assert seen.result() <= {"0", "1", "2"}
        assert "stale_reason" in http.get("/v1/models").json()["models"][1]
        assert any("the old one stays" in line["message"] for line in server.log())
