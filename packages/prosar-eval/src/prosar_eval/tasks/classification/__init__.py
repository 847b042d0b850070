"""The kernel ridge classifier and its parts."""
