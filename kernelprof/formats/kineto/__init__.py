"""PyTorch's traces."""
