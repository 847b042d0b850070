"""From what users pass to checked arrays and standardised tensors."""
