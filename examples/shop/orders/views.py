from django.db import transaction
from django.forms import modelform_factory
from django.shortcuts import redirect, render

from orders.models import Order
from orders.tasks import send_receipt

OrderForm = modelform_factory(Order, fields=["email"])


def place_order(request):
    form = OrderForm(request.POST or None)
    if not form.is_valid():
        return render(request, "orders/form.html", {"form": form})
    with transaction.atomic():
        order = form.save()
        # The job exists if and only if the order does.
        send_receipt.enqueue(order.pk)
    return redirect("/")
