"""Operators joined into programs, and what a program costs."""
