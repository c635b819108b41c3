"""What a program holds: policies, futures, recordings and arrays, and the way from a call to its info."""
