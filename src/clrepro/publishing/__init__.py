"""The committed results/ and figures/: adding runs, checking them, and redrawing."""
