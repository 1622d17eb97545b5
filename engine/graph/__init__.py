"""Networks of operators: how they are traced into programs, improved, and run."""
