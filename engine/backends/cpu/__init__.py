"""The CPU back end: picks and prepares the native primitives."""
