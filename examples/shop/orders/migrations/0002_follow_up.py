import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="order",
            name="booked",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="order",
            name="needs_attention",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="order",
            name="reference",
            field=models.UUIDField(default=uuid.uuid4, editable=False),
        ),
        migrations.AddField(
            model_name="order",
            name="review_request",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="order",
            name="total",
            field=models.DecimalField(decimal_places=2, default=20, max_digits=8),
        ),
    ]
