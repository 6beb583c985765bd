from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("orders", "0002_follow_up")]

    operations = [
        migrations.AddField("order", "on_invoice", models.BooleanField(default=False)),
        migrations.AddField("order", "approval", models.CharField(blank=True, max_length=64)),
    ]
