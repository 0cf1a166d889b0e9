"""lime against other explainers, on tables. `study` runs the comparison."""
