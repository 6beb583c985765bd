"""The forms of actions, for pages and the admin. An action declares its own, as a `Form`."""

from queuedeck.services.forms.base import ActionForm, Subject, form_class

__all__ = ["ActionForm", "Subject", "form_class"]
