from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("queuedeck", "0005_confirmations"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="queuescope",
            name="queuedeck_scope_has_one_owner",
        ),
        migrations.AddConstraint(
            model_name="queuescope",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("user__isnull", True), ("group__isnull", True), _connector="OR"
                ),
                name="queuedeck_scope_has_one_owner",
                violation_error_message="Choose either a user or a group.",
            ),
        ),
    ]
