"""Resizing, warping and borders."""
