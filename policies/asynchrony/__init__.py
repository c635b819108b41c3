"""`policy.nowait`: a whole call is frozen and handed to its queue's submission thread, which runs it blocking."""
