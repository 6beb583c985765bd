"""Adding jobs from a project's code, inside its transactions."""
