"""A small OpenID Connect provider on this machine: discovery, the code flow with PKCE, userinfo."""

import json
import secrets
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "queuedeck", "client-secret"


def new_key():
    return RSAKey.generate_key(2048, {"kid": "1"})


class Provider(ThreadingHTTPServer):
    """Whoever presses Authorize is the person whose claims the test has set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer = f"http://localhost:{self.server_port}"  # Another site than the console's.
        self.published_key = self.signing_key = new_key()
        self.claims, self.userinfo, self.codes = {}, {}, {}

    def metadata(self):
        names = ("authorization", "token", "userinfo")
        endpoints = {f"{name}_endpoint": f"{self.issuer}/{name}" for name in names}
        return {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys", **endpoints}

    def tokens(self, form, authorization):
        asked = self.codes.pop(form["code"])
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest())
        assert challenge.decode().rstrip("=") == asked["code_challenge"]
        assert form["redirect_uri"] == asked["redirect_uri"]
        assert (
            authorization == f"Basic {b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}"
        )
        now = int(time.time())
        usual = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims = usual | {"nonce": asked["nonce"]} | self.claims
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims, self.signing_key)
        return {"id_token": token, "access_token": "access", "token_type": "Bearer"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, path = self.server, urlsplit(self.path).path
        if path == "/keys":
            self.answer({"keys": [provider.published_key.as_dict(private=False)]})
        elif path == "/userinfo":
            assert self.headers["Authorization"] == "Bearer access"
            self.answer({"sub": provider.claims["sub"], **provider.userinfo})
        elif path == "/.well-known/openid-configuration":
            self.answer(provider.metadata())
        else:
            self.answer('<form method="post"><button>Authorize</button></form>')

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/token":
            self.answer(self.server.tokens(form, self.headers["Authorization"]))
        else:
            code = secrets.token_hex()
            asked = self.server.codes[code] = dict(parse_qsl(urlsplit(self.path).query))
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            self.answer("", 302, Location=back)

    def answer(self, body, status=200, **headers):
        is_page = isinstance(body, str)
        self.send_response(status)
        headers["Content-Type"] = "text/html" if is_page else "application/json"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def running_provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
