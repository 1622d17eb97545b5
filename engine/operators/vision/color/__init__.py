"""Formats and channels of images."""
