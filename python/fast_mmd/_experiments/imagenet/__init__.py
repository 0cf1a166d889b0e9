"""The paper's image experiment. `study` runs it."""
