"""Runs operators in process, on the CPU's vector units or an OpenCL device."""

from engine.engine import Engine
from engine.graph.model import Model
from engine.plan import Outputs, Plan

__all__ = ["Engine", "Model", "Outputs", "Plan"]
