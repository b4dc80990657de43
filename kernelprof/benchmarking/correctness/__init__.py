"""Whether a call computes what its reference does."""
