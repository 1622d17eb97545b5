"""TFLite. The modules beside `reader` declare its operators, on the values that `quantization` decodes for them.

Besides the options that it names, a converter may ask for `op`, for `count`, the number of its outputs, for
`result`, the `Coding` that the file states for the first, and for `operands`, its inputs as the file states them.
"""

from engine.importers.converters import Converters

converts = Converters()
