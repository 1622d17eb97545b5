"""The operators on images. In their descriptions x runs right and y down, and round(v) is ⌊v + ½⌋."""
