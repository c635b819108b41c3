"""What every layer needs: errors, settings, tracing, threads, forks and the arithmetic of sizes."""
