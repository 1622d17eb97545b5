"""Checks and arithmetic that operators of several families share."""
