import base64
import hmac
import time

import pytest

from lessonloop.clients.webhook import Webhook
from lessonloop.core.errors import Fault, SetupError
from tests.loopback import Answer, Loopback, refusing

# The reference vector of the Standard Webhooks libraries.
SECRET = "whsec" + "_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
BODY = b'{"test": 2432232314}'
HEADERS = {
    "Webhook-Id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
    "Webhook-Timestamp": "1614265330",
    "Webhook-Signature": "v1,old v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
}


def test_the_reference_vector_verifies_only_unchanged_and_on_time(monkeypatch):
    hook = Webhook("http://127.0.0.1/", SECRET)
    assert not hook.verify(HEADERS, BODY)
    monkeypatch.setattr(time, "time", lambda: 1614265330 + 299)
    assert hook.verify(HEADERS, BODY)
    assert not hook.verify(HEADERS, BODY + b" ")
    assert not hook.verify({}, BODY)
    assert not any(hook.verify(HEADERS | {name: "é"}, BODY) for name in HEADERS)
    assert SECRET not in repr(hook)


def test_a_delivery_is_signed_and_retried_under_one_id():
    with Loopback(Answer(status=503), Answer(drop=True), Answer()) as server:
        Webhook(server.url, "plain").send({"run": "r1"}, "m1")
    assert [request.headers["webhook-id"] for request in server.requests] == ["m1"] * 3
    headers = server.requests[-1].headers
    signed = f'm1.{headers["webhook-timestamp"]}.{{"run":"r1"}}'.encode()
    digest = base64.b64encode(hmac.new(b"plain", signed, "sha256").digest()).decode()
    assert (headers["webhook-signature"], server.requests[-1].body) == (f"v1,{digest}", b'{"run":"r1"}')


@pytest.mark.parametrize("status", [302, 307, 404])
def test_a_redirect_or_rejection_is_neither_followed_nor_retried(status):
    answer = Answer(status=status, headers={"location": "/other"})
    with Loopback(answer) as server, pytest.raises(Fault, match=f"HTTP {status}"):
        Webhook(server.url, SECRET).send({}, "m1")
    assert len(server.requests) == 1


def test_an_unreachable_receiver_is_a_fault_that_hides_the_path():
    with refusing() as url, pytest.raises(Fault, match="not delivered") as caught:
        Webhook(url + "/private", SECRET).send({}, "m1")
    assert "private" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "secret"),
    [("file:///x", "s"), ("http://", "s"), ("http://h:x", "s"), ("http://h", ""), ("http://h", "whsec_!")],
)
def test_a_bad_url_or_secret_is_refused_at_once(url, secret):
    with pytest.raises(SetupError):
        Webhook(url, secret)
