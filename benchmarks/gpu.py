"""Races the OpenCL back end against PyTorch CUDA on one card: on the device, from host to host, and over HTTP."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.device_timing import REPEATS, opencl_micros
from benchmarks.gpu_rows import Work, rows
from benchmarks.servers import opserve
from benchmarks.tables import is_chosen, print_header, print_row, ratio_cells, row_parser
from benchmarks.timing import cpu_name, interleaved
from benchmarks.work import Row
from engine import Engine
from engine.operators.registry import find_operator
from opserve_client import Client
from opserve_client import Tensor as ClientTensor
from schemas import Tensor

LIMITS = "--max-body-bytes=1GiB", "--max-output-bytes=1GiB", "--max-bytes-in-flight=4GiB", f"--max-work={10**12}"


def cuda_micros(call: Callable[[], Any]) -> float:
    totals = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(5_000_000)
        start.record()
        for _ in range(REPEATS):
            call()
        end.record()
        end.synchronize()
        totals.append(start.elapsed_time(end) * 1000 / REPEATS)
    return statistics.median(totals)


def race(row: Row[Work], engine: Engine, client: Client | None) -> None:
    work = row.prepare()
    inputs = {find_operator(work.operator).inputs[0]: work.x}
    plans = {
        name: engine.configure(work.operator, inputs, work.descriptor, constants=work.constants, backend=name)
        for name in ("opencl", "cpu")
    }
    outputs = list(plans["opencl"].run(inputs).values())
    host = torch.from_numpy(work.x.array)
    on_card = host.cuda()
    micros = {}
    for name, peer in work.peers.items():
        theirs = result.int_repr() if (result := peer(on_card)).is_quantized else result
        np.testing.assert_allclose(
            theirs.cpu().numpy().ravel(), outputs[0].array.ravel(), 0, work.tolerance, err_msg=name
        )
        micros[name] = cuda_micros(lambda peer=peer: peer(on_card))
    fastest = min(micros, key=micros.__getitem__)

    constants = {name: Tensor(array) for name, array in work.constants.items()}
    ours, launches = opencl_micros(engine, work.operator, inputs, work.descriptor, **constants)
    ratio = micros[fastest] / ours
    rate = sum(tensor.info.nbytes for tensor in (work.x, *outputs)) / ours / 1e6
    cells = [f"{ours:.0f} ({' + '.join(f'{launch:.0f}' for launch in launches)})", f"{rate:.2f}"]
    cells += [f"{fastest} {micros[fastest]:.0f}", *ratio_cells(ratio, row.target)]
    if client:
        sent = {name: ClientTensor(x.storage, **x.info.to_json()) for name, x in inputs.items()}
        sent |= {name: client.keep(array) for name, array in work.constants.items()}
        calls = {
            "opencl": lambda: plans["opencl"].run(inputs),
            "torch": lambda: work.peers[fastest](host.cuda()).cpu(),
            "cpu": lambda: plans["cpu"].run(inputs),
            "http": lambda: client.run(work.operator, sent, work.descriptor, backend="opencl"),
        }
        cells += [f"{1000 * seconds:.1f}" for seconds in interleaved(calls, rounds=1).values()]
    print_row(row.name, *cells)


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--whole", action="store_true", help="also time whole requests")
    options = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    engine, source = Engine("opencl"), torch.empty(1 << 28, dtype=torch.uint8, device="cuda")
    copy_rate = 2 * source.numel() / cuda_micros(source.clone) / 1e6
    print(f"{engine.backends()[1].device}, copying at {copy_rate:.2f} TB/s; PyTorch {torch.__version__}")
    print(f"{cpu_name()}, {engine.threads} threads\n")
    titles = ["work", "opserve µs (launches)", "TB/s", "fastest of PyTorch's µs", "ratio", "target"]
    print_header(*titles, *["opencl ms", "PyTorch ms", "cpu ms", "over HTTP ms"] * options.whole)
    with opserve(*LIMITS) as server:
        for row in rows():
            if is_chosen(row.name, options):
                race(row, engine, Client(server.url) if options.whole else None)


if __name__ == "__main__":
    main()
