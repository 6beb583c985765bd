"""What the pages, REST, the admin and the command line share."""
