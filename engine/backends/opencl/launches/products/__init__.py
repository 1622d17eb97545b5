"""Convolutions and matrix products: which kernel runs each, and how its operands are laid out."""

from engine.backends.opencl.launches.products import methods  # noqa: F401 (it registers the primitive)
