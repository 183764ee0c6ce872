"""Replications of two continual-learning papers, HM and NCCL."""
