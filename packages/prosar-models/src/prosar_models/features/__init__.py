"""What a collection's vectors hold beside the encoder's features, and their scaling."""
