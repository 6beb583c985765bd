"""Workflows: storing steps, sending signals, and the children that a running job adds."""
