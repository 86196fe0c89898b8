import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.masking import Masker, holds_mask, mask, secrets_in_environment

TAIL = "a1B2c3D4" * 5
PREFIXES = {
    "sk-": "openai-key",
    "sk-proj-": "openai-key",
    "sk-ant-api03-": "anthropic-key",
    "ghp_": "github-token",
    "github_pat_": "github-token",
    "glpat-": "gitlab-token",
    "xoxb-": "slack-token",
    "sk_live_": "stripe-key",
    "AIza": "google-key",
    "hf_": "huggingface-token",
    "npm_": "npm-token",
    "pypi-AgE": "pypi-token",
    "eyJhbGciOiJub25l.e30.": "jwt",
}
KEYS = {prefix + TAIL: kind for prefix, kind in PREFIXES.items()} | {"AKIA" + "B7" * 8: "aws-key"}
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{TAIL}\n-----END RSA PRIVATE" + " KEY-----"


@pytest.mark.parametrize("key", KEYS, ids=KEYS.values())
def test_a_key_is_masked_in_prose_and_in_encoded_json(key):
    assert mask(f"Use {key}, please") == f"Use [masked:{KEYS[key]}], please"
    assert mask(json.dumps(f"a\n{key}")) == f'"a\\n[masked:{KEYS[key]}]"'


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("password=swordfish ok", "password=[masked:password] ok"),
        ("password: hunter22", "password: [masked:password]"),
        ("export DB_PASSWORD=my_pass\n", "export DB_PASSWORD=[masked:password]\n"),
        ("api_key = 'two words'", "api_key = '[masked:key]'"),
        ('{"token": "a\\"b", "n": 1}', '{"token": "[masked:token]", "n": 1}'),
        ('"{\\"secret\\": \\"abc\\"}"', '"{\\"secret\\": \\"[masked:secret]\\"}"'),
        ("/x?access_token=abc123&y=1", "/x?access_token=[masked:token]&y=1"),
        ("postgresql://me:" + "p@ss@db/x", "postgresql://me:[masked:password]@db/x"),
        ("Authorization: Basic " + "dTpw", "Authorization: Basic [masked:authorization]"),
        ("sent Bearer " + TAIL, "sent Bearer [masked:authorization]"),
        (f"a {PEM} b", "a [masked:private-key] b"),
    ],
)
def test_a_secret_is_recognised_by_its_surroundings(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "token = tokens[i]",
        "def login(password: str, token: str | None = None):",
        "connect(password=password, token=self.token, api_key=load())",
        "if token == 'abc123': max_tokens=4096",
        "Reset your password: follow the link. Bearer authentication is basic knowledge.",
        "order ORD-20391, 123e4567-e89b-12d3-a456-426614174000, commit " + "9f" * 20,
        "task-" + TAIL,
        'api_key="${API_KEY}" at http://localhost:8000/a@b',
    ],
)
def test_code_prose_and_ids_are_left_alone(text):
    assert mask(text) == text


def test_fields_are_masked_by_name():
    plain = {"max_tokens": "5", "key": "k", "idempotency_key": "k", "token_hash": "h", "token": 3}
    plain |= {"next_page_token": "p2", "secret": True, "password": {"type": "string"}}
    assert mask(plain) == plain
    assert not holds_mask(plain)
    masked = mask([{"X-Api-Key": "a", "accessToken": ["b"]}])
    assert masked == [{"X-Api-Key": "[masked:key]", "accessToken": ["[masked:token]"]}]
    assert holds_mask(masked)


def test_keys_that_mask_alike_keep_their_values():
    masked = mask({"hf_" + TAIL: 1, "hf_" + TAIL[::-1]: 2})
    assert masked == {"[masked:huggingface-token]": 1, "[masked:huggingface-token]#1": 2}


def test_a_noticed_secret_is_masked_when_it_comes_back_bare():
    masker = Masker(["masked"])
    masker.notice({"password": "open sesame", "token": "no", "note": "secret=abc12345"})
    said = masker.text("no: open sesame, abc12345")
    assert said == masker.text(said) == "no: [masked:password], [masked:secret]"


def test_only_real_secrets_come_from_the_environment():
    environ = {"A_KEY": TAIL, "SSH_KEY": "/home/a/id", "B_TOKEN": "disabled", "C_SECRET": "1", "D": TAIL * 2}
    assert secrets_in_environment(environ | {"PGPASSWORD": "swordfish"}) == [TAIL, "swordfish"]


PIECES = [*KEYS, PEM, "password", "token", "=", ": ", '"', "'", "\\", " ", "x://a:", "@", "[masked:key]"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10).map("".join)


@given(st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4))
def test_masking_twice_changes_nothing(value):
    assert mask(mask(value)) == mask(value)


@given(texts, st.sampled_from(list(KEYS)), texts)
def test_no_surroundings_hide_a_key(before, key, after):
    assert f" {key} " not in mask(f"{before} {key} {after}")


@pytest.mark.parametrize(
    "unit", ["eyJ", "sk-", "a://b:", "token=", 'token=\\"', "bearer ", PEM[:32], "\\neyJ"]
)
def test_repetitive_text_takes_no_quadratic_time(unit):
    started = time.process_time()
    mask(unit * (100_000 // len(unit)))
    assert time.process_time() - started < 2
