"""Alerts: conditions are read from a snapshot, rules turn them into alerts, channels are told."""
