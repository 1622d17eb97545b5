"""Picking elements by index or by rank."""
