"""TFLite. The modules beside `reader` declare its operators, on the values that `quantization` decodes for them.

Besides the options that it names, a converter may ask for `op`, for `count`, the number of its outputs, and for
`result`, the `Coding` that the file states for the first.
"""

from engine.importers.converters import Converters

converts = Converters()
