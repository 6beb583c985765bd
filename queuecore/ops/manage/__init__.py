"""Operators' changes to jobs and queues."""
