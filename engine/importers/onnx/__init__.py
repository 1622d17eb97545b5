"""ONNX. The modules beside `reader` declare its operators."""

from engine.importers.converters import Converters

converts = Converters()
