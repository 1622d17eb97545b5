"""The web pages, and their routes."""
