"""From run records to statistics, tables and figures. Imports no torch."""
