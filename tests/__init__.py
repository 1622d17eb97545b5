import os

# ONNX Runtime reads this when it is imported, and a package is imported before any of its modules.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
