"""Each protocol decodes a request to an `Invocation`, and encodes its result."""
