"""An app whose user models have no PermissionsMixin."""
