from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models


class Account(AbstractBaseUser):
    email = models.EmailField(unique=True)

    USERNAME_FIELD = "email"
    objects = BaseUserManager()

    class Meta:
        abstract = True


class Plain(Account):
    """The least that Django asks for."""


class Deciding(Account):
    """As in Django's guide to custom users, it answers for its own permissions."""

    is_admin = models.BooleanField(default=False)
    is_staff = True

    def has_perm(self, name, obj=None):
        return self.is_admin or name == "queuedeck.view"

    def has_module_perms(self, app_label):
        return True
