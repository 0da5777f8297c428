"""What every layer shares: errors, threads, progress, tolerances and compiled code."""
