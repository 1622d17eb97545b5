"""Installs and starts the peers. Each gets an environment of its own in build/peers."""

import json
import shutil
import subprocess
import sys
import sysconfig
from contextlib import AbstractContextManager
from pathlib import Path

from onnx import TensorProto, helper

from benchmarks.servers import Server, free_port, serving

SOURCES = Path(__file__).parent / "peers"
HOME = Path(__file__).parents[2] / "build/peers"
ENVIRONMENT = {"PYTHONPATH": str(SOURCES), "PEER_MODEL": str(HOME / "model.onnx")}
READY = "/v2/health/ready"


def write_model() -> None:
    x, gamma, beta, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("x", "gamma", "beta", "y")
    )
    node = helper.make_node("InstanceNormalization", ["x", "gamma", "beta"], ["y"], epsilon=1e-5)
    model = helper.make_model(
        helper.make_graph([node], "m", [x, gamma, beta], [y]), opset_imports=[helper.make_opsetid("", 19)], ir_version=9
    )
    _write(HOME / "model.onnx", model.SerializeToString())


def triton() -> AbstractContextManager[Server]:
    venv = _install("triton", "nvidia-pytriton==0.7.0", "numpy<2")
    [root] = venv.glob("lib/*/site-packages/pytriton/tritonserver")
    shutil.copy(
        root / f"python_backend_stubs/{sysconfig.get_python_version()}/triton_python_backend_stub",
        root / "backends/python",
    )
    tensor = "data_type: TYPE_FP32 dims: [-1, -1, -1, -1]"
    config = f'backend: "python" input {{name: "x" {tensor}}} output {{name: "y" {tensor}}}'
    config += " instance_group {kind: KIND_CPU}"
    _write(venv / "models/m/config.pbtxt", config.encode())
    _write(venv / "models/m/1/model.py", (SOURCES / "on_triton.py").read_bytes())
    shutil.copy(SOURCES / "normalizer.py", venv / "models/m/1")
    flags = [f"--model-repository={venv}/models", f"--backend-directory={root}/backends", "--http-address=127.0.0.1"]
    flags += [f"--allow-{what}=false" for what in ("grpc", "metrics", "sagemaker", "vertex-ai")]
    paths = {"PATH": f"{venv}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
    return serving(lambda port: [f"{root}/bin/tritonserver", f"--http-port={port}", *flags], READY, ENVIRONMENT | paths)


def mlserver() -> AbstractContextManager[Server]:
    venv = _install("mlserver", "mlserver==1.7.1", "uvloop<0.22")

    def command(port: int) -> list[str]:
        settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
        settings |= {
            "debug": False,
            "parallel_workers": 0,
            "metrics_dir": f"{venv}/metrics",
            "environments_dir": f"{venv}/envs",
        }
        _write(venv / "models/settings.json", json.dumps(settings).encode())
        _write(venv / "models/model-settings.json", b'{"name": "m", "implementation": "on_mlserver.Model"}')
        return [f"{venv}/bin/mlserver", "start", f"{venv}/models"]

    return serving(command, "/v2/models/m/ready", ENVIRONMENT)


def kserve() -> AbstractContextManager[Server]:
    venv = _install("kserve", "kserve==0.21.0")
    return serving(lambda port: [f"{venv}/bin/python", f"{SOURCES}/on_kserve.py", str(port)], READY, ENVIRONMENT)


def fastapi() -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", "uvicorn", "on_fastapi:app", "--no-access-log", "--http", "httptools", "--port"]
    return serving(lambda port: [*command, str(port)], READY, ENVIRONMENT)


def _install(name: str, *requirements: str) -> Path:
    venv = HOME / name
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, venv], check=True)
    subprocess.run(
        ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", venv, "onnxruntime", *requirements], check=True
    )
    return venv


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
