"""One module per operator or family: its rule, its NumPy reference, and the primitives that compute it."""
