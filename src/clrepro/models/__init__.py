"""Networks, and learners that expose their weights as one flat vector."""
