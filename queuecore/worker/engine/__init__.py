"""Claiming jobs, and seeing each through to its outcome. All of it runs on the event loop."""
