"""Histograms, integrals and extremes."""
