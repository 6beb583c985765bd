"""Job schedulers."""
