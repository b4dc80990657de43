"""Live recording. Nothing here loads NumPy or Arrow until the records are read."""
