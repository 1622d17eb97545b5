"""Operators that only importers and passes make. They have no routes."""
