"""Frames a second through the example's face detector, over loopback. Needs wrk, and examples/get_face_model.py."""

import statistics

import cv2
import httpx
import numpy as np
from skimage import data

from benchmarks.servers import Request, binary_body, opserve, requests_per_second
from benchmarks.tables import print_header, print_row
from benchmarks.timing import cpu_name


def as_nv12(bgr: np.ndarray) -> Request:
    height, planes = len(bgr), cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    values = planes[:height].tobytes() + planes[height:].reshape(2, -1).T.tobytes()
    frame = {"data_type": "U8", "format": "NV12", "shape": planes.shape, "binary_data_size": len(values)}
    return "/v1/models/faces", *binary_body({"inputs": {"frame": frame}, "encoding": "json"}, values)


def as_jpeg(bgr: np.ndarray) -> Request:
    form = httpx.Request("POST", "/", files={"image": cv2.imencode(".jpg", bgr)[1].tobytes()})
    return "/v1/vision/detection", {"Content-Type": form.headers["Content-Type"]}, form.read()


def main() -> None:
    print(f"{cpu_name()}\n")
    print_header("frame", "route", "1 connection", "4 connections")
    with opserve("--models", "examples/models", "--backend", "cpu") as server:
        for name, encode in ("NV12", as_nv12), ("JPEG", as_jpeg):
            for size in (640, 480), (1920, 1080):
                path, headers, body = encode(cv2.resize(data.astronaut()[:384, :, ::-1], size))
                reply = httpx.post(url := server.url + path, headers=headers, content=body, trust_env=False).json()
                if len(reply.get("predictions") or reply["outputs"]["scores"]["data"]) != 1:
                    raise SystemExit(f"expected one face, got {reply}")
                rates = (
                    statistics.median(requests_per_second(url, headers, body, connections, 2) for _ in range(3))
                    for connections in (1, 4)
                )
                print_row(f"{name} {size[0]}×{size[1]}", f"`{path}`", *(f"{rate:,.0f}" for rate in rates))


if __name__ == "__main__":
    main()
