"""What type checkers and editors are told about the results of algorithms and views. No program imports this."""
