"""The plain data that every source ends in. It imports no other folder."""
