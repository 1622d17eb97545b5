"""Work on each element by itself."""
