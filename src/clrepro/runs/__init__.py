"""What a run is, where it is stored and what executes it."""
