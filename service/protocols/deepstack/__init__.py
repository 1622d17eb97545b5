"""DeepStack's object detection, as Frigate calls it."""
