"""Samples of each queue's activity: how they are taken, stored and turned into points."""
