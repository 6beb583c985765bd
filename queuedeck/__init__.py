"""The Django app under the dashboard, the REST API and the admin."""
