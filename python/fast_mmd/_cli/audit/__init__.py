"""`fast-mmd audit`: its options, its inputs, the user's model, and the exit code."""
