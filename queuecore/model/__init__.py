"""Jobs, options, keys, limits, times and JSON. Nothing here does I/O."""
