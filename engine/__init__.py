"""Runs operators in process, on the CPU's vector units or an OpenCL device."""

from engine.engine import Engine
from engine.plan import Outputs, Plan

__all__ = ["Engine", "Outputs", "Plan"]
