"""Connections, access, and bodies on their way in."""
