"""The one place for reads: what these modules return is already scoped and masked."""
