"""What pydpl knows about particular libraries, beyond the protocols. It imports none that the user has not."""
