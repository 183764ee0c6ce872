"""Quicker routes to what `Learner` computes with autograd. docs/speed.md says what each saves."""
