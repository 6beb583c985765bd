"""The command line for operators. Its commands derive from the actions and the REST routes."""
