"""What is particular to each scope: making its subjects, and placing and merging its findings."""
