"""The form class of each action that declares a form."""

from queuedeck.services.actions import all_actions
from queuedeck.services.forms import form_class

FORMS = {name: form_class(action) for name, action in all_actions().items() if action.form}
