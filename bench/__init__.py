"""Queuedeck beside its peers, in turn on one Redis. Run it with `make bench`."""
