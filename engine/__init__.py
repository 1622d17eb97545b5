"""Runs operators in process, on the CPU's vector units or an OpenCL device."""

from engine.runtime.engine import Engine
from engine.runtime.model import Model
from engine.runtime.plan import Outputs, Plan

__all__ = ["Engine", "Model", "Outputs", "Plan"]
