#!/usr/bin/env python
"""Django's commands for the standalone site. The same as the `queuedeck` script."""

from queuedeck.cli import main

if __name__ == "__main__":
    main()
