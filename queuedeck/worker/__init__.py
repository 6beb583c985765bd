"""Turns the handlers, tasks and schedules that a project declares into a running worker."""
