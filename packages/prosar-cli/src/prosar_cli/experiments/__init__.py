"""Jobs that score the method, their result files, and the tables made from those."""
