import sys
from functools import partialmethod

import kserve
import uvicorn
from normalizer import normalize


class Model(kserve.Model):
    async def predict(self, payload, headers=None):
        y = normalize(payload.inputs[0].as_numpy())
        output = kserve.InferOutput("y", list(y.shape), "FP32")
        output.set_data_from_numpy(y, binary_data=False)
        return kserve.InferResponse("0", self.name, [output])


def on_loopback(self, configure, *arguments, **options):
    """KServe has no setting for its address."""
    configure(self, *arguments, **options | {"host": "127.0.0.1", "access_log": False})


uvicorn.Config.__init__ = partialmethod(on_loopback, uvicorn.Config.__init__)
model = Model("m")
model.ready = True
kserve.ModelServer(http_port=int(sys.argv.pop()), enable_grpc=False, enable_latency_logging=False).start([model])
