"""Scaling by statistics."""
