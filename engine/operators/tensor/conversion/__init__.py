"""From one type of storage to another."""
