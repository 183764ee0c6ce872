"""Typed settings and their validation. Imports no torch."""
