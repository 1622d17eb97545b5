"""TFLite. The modules beside `reader` declare its operators, on real values: the reader adds what quantizes them."""

from engine.importers.converters import Converters

converts = Converters()
