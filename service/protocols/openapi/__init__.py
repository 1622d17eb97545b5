"""The OpenAPI document. FastAPI knows only the routes that carry no tensors, so the others are described here."""
