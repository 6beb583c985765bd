"""Attempts by job name: how they are stored, and summed over the last hour, day and week."""
