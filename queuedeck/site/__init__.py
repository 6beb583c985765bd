"""The standalone site: a whole Django project, for people who have none."""
