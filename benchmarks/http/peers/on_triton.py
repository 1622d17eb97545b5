import triton_python_backend_utils as triton
from normalizer import normalize


class TritonPythonModel:
    def execute(self, requests):
        inputs = (triton.get_input_tensor_by_name(request, "x").as_numpy() for request in requests)
        return [triton.InferenceResponse([triton.Tensor("y", normalize(x))]) for x in inputs]
