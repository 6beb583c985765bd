"""The browser console. Its views only translate to the reads and actions of `queuedeck`."""
