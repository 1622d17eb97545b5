"""Work along an axis."""
