"""opserve's own API."""
