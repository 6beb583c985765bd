"""The file formats in which jobs leave and enter."""
