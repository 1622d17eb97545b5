"""Arithmetic that the references and the back ends must do alike."""
