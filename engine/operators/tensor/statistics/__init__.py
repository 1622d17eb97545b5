"""The mean and the standard deviation of a whole tensor."""
