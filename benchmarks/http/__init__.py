"""The server beside other model servers, on loopback."""
