"""Counts a queue's failed jobs by cause, a part at a time, and keeps the counts between views."""
