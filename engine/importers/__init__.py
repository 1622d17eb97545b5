"""Reads model files as networks. Each format's library is imported when the first such file comes."""
