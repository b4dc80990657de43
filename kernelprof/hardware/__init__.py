"""What a GPU holds and can do, and what its metrics are called."""
