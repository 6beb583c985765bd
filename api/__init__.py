"""The REST API. Its routes only translate HTTP to the actions and reads of `queuedeck`."""
