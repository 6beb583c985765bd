"""Stand-ins for the shop's outside services. They fail as real ones do, and open no socket."""

import json
import smtplib
import struct
from email.message import Message
from http import HTTPStatus
from typing import Any
from urllib.error import HTTPError

TEMPLATES = {
    "en": "Hello from the shop",
    "de": "Hallo aus dem Shop",
    "fr": "Bonjour de la boutique",
}


class CardDeclined(Exception):
    pass


def render(locale: str) -> str:
    return TEMPLATES[locale]


def send_mail(address: str, outage: bool) -> None:
    if address.endswith("@closed.example.com"):
        raise smtplib.SMTPRecipientsRefused({address: (550, b"5.1.1 Mailbox does not exist")})
    if outage:
        raise smtplib.SMTPConnectError(421, "4.3.2 smtp.example.com is not accepting messages")


def post(url: str, outage: bool) -> int:
    if outage and "erp." in url:
        raise TimeoutError(f"No answer from {url} within 10000 ms")
    if outage:
        status = HTTPStatus(429 if "crm." in url else 500)
        raise HTTPError(url, status.value, status.phrase, Message(), None)
    return 204


def charge(order: int, card: str, outage: bool) -> Any:
    if card == "0002":
        raise CardDeclined(f"The issuer declined the charge for order {order}: insufficient funds")
    reply = "<html>502 Bad Gateway</html>" if outage else f'{{"charge": "ch_{order:x}"}}'
    return json.loads(reply)


def image_size(uploaded_bytes: int) -> tuple[int, int]:
    header = struct.pack(">II", 4032, 3024)[:uploaded_bytes]
    width, height = struct.unpack(">II", header)
    return width, height
