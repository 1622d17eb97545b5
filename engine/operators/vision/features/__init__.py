"""Corners, tracks and HOG."""
