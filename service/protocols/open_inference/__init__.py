"""The Open Inference Protocol, with its binary and system shared memory extensions."""
