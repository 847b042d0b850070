"""What reaches the user: the terminal, and files."""
