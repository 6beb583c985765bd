from django.db import migrations

import queuedeck.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queuedeck", "0003_audit_links"),
    ]

    operations = [
        migrations.AlterField(
            model_name="operation",
            name="queue",
            field=queuedeck.models.fields.QueueNameField(
                blank=True, help_text="Empty if it spans several queues."
            ),
        ),
        migrations.AlterField(
            model_name="operation",
            name="queues",
            field=queuedeck.models.fields.QueueNamesField(
                default=list, help_text="Every queue that it covers."
            ),
        ),
        migrations.AlterField(
            model_name="operationchunk",
            name="queue",
            field=queuedeck.models.fields.QueueNameField(),
        ),
        migrations.AlterField(
            model_name="outboxentry",
            name="queue",
            field=queuedeck.models.fields.QueueNameField(),
        ),
        migrations.AlterField(
            model_name="queuescan",
            name="names",
            field=queuedeck.models.fields.QueueNamesField(default=list),
        ),
    ]
