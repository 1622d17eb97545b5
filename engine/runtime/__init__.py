"""Plans, their weights and their cache, behind `Engine` and `Model`."""
