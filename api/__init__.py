"""The REST API. Its views only translate HTTP to the actions and reads of `queuedeck`."""
