"""Tensors to and from bytes: JSON, base64, binary framing and files. Nothing here knows of sockets."""
