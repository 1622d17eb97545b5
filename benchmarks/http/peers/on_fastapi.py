"""The server that one would write in ten minutes."""

import json

import numpy as np
from fastapi import FastAPI, Request, Response
from normalizer import normalize

app = FastAPI()


@app.get("/v2/health/ready")
async def ready():
    return {}


@app.post("/v2/models/m/infer")
async def infer(request: Request):
    body, split = await request.body(), int(request.headers["inference-header-content-length"])
    x = np.frombuffer(body, np.float32, offset=split).reshape(json.loads(body[:split])["inputs"][0]["shape"])
    return Response(normalize(x).tobytes(), headers={"inference-header-content-length": "0"})
