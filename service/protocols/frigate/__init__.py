"""Frigate's ZeroMQ detector."""
