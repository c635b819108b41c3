"""Where and how algorithms run. Internal: programs use the names that `pydpl` exports."""
