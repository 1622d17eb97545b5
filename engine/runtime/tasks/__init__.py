"""Tasks: the graphs that take a frame through a model to labelled boxes or classes, built from what its files tell."""
