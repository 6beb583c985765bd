"""Bulk operations: first the matching ids go into SQL, then exactly those jobs are changed."""
