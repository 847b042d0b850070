"""How data and models come in and go out."""
