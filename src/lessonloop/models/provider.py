"""A hosted model, or any OpenAI-compatible server, through pydantic-ai."""

import asyncio
import dataclasses
import functools
import json
import math
import os
import threading
from typing import TYPE_CHECKING

from lessonloop.core.errors import ModelFault, SetupError, missing_extra
from lessonloop.core.model import Reply, Request
from lessonloop.core.threads import in_thread

if TYPE_CHECKING:
    from pydantic_ai.models import Model as LibraryModel

    from lessonloop.models.connection import Connection

_EXTRAS = {"anthropic": "anthropic", "openai": "openai", "openai-chat": "openai", "bedrock": "bedrock"}
_NAMES = "anthropic:NAME, openai:NAME, openai-chat:NAME (also for compatible servers), bedrock:NAME, embedded"
_UNKNOWN_WINDOW = 8_000
# Tokens that a provider adds to what is sent. Offering any tool brings a hidden prompt of some hundreds.
_PER_REQUEST, _PER_ITEM, _FOR_TOOLS = 64, 32, 800


class ProviderModel:
    """`model` is "PROVIDER:NAME" or a pydantic-ai model.

    `usd_per_million` is the price of input and of output tokens, and `seconds` limits one request.
    """

    def __init__(
        self,
        model: "str | LibraryModel",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_tokens: int | None = None,
        reply_tokens: int | None = None,
        usd_per_million: tuple[float, float] | None = None,
        small: bool = False,
        seconds: float = 300.0,
    ) -> None:
        self.name = _checked_name(model)
        self.small = small
        if not isinstance(model, str) and (base_url or api_key):
            raise SetupError(f"{self.name}: give base_url and api_key to the pydantic-ai model itself.")
        limits = {"context_tokens": context_tokens, "reply_tokens": reply_tokens, "seconds": seconds}
        for option, limit in limits.items():
            if limit is not None and not 0 < limit < math.inf:
                raise SetupError(f"{self.name}: {option} must be above zero, not {limit}.")
        if usd_per_million is not None and [0 <= usd < math.inf for usd in usd_per_million] != [True, True]:
            raise SetupError(f"{self.name}: usd_per_million is two prices of zero or more: (input, output).")
        self._model, self._base_url, self._api_key = model, base_url, api_key
        self._context_tokens, self._reply_tokens = context_tokens, reply_tokens
        self._usd_per_million, self._seconds = usd_per_million, seconds
        self._loading = threading.Lock()
        self._connections: dict[int, Connection] = {}  # by process: a forked child shares no sockets

    def __repr__(self) -> str:
        return f"ProviderModel({self.name!r})"

    @property
    def context_tokens(self) -> int:
        """A listed model's window is known after `load`."""
        connection = self._connections.get(os.getpid())
        return self._context_tokens or (connection and connection.window) or _UNKNOWN_WINDOW

    @property
    def reply_tokens(self) -> int:
        return self._reply_tokens or max(1, min(4096, self.context_tokens // 4))

    async def load(self) -> None:
        if os.getpid() not in self._connections:
            await in_thread(self._connection)

    def count_tokens(self, request: Request) -> int:
        """No tokenizer makes more than one token of a byte."""
        items = [f"{tool.name}{tool.description}{json.dumps(tool.parameters)}" for tool in request.tools]
        for message in request.messages:
            items.append(
                message.text + (message.answers.tool + message.answers.id if message.answers else "")
            )
            items += [f"{call.tool}{call.id}{json.dumps(call.args)}" for call in message.calls]
        sent = sum(len(item.encode(errors="surrogatepass")) + _PER_ITEM for item in items)
        return sent + _PER_REQUEST + (_FOR_TOOLS if request.tools else 0)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Loads the model if that has not been done and no price was given."""
        if self._usd_per_million is not None:
            usd_in, usd_out = self._usd_per_million
            return (input_tokens * usd_in + output_tokens * usd_out) / 1e6
        return self._connection().highest_price(input_tokens, output_tokens)

    async def complete(self, request: Request) -> Reply:
        await self.load()
        sending = self._connection().send(request, request.max_tokens or self.reply_tokens)
        try:
            async with asyncio.timeout(self._seconds):
                reply = await asyncio.wrap_future(
                    asyncio.run_coroutine_threadsafe(sending, _client_loop(os.getpid()))
                )
        except TimeoutError:
            message = f"{self.name} gave no reply within {self._seconds:g} s."
            raise ModelFault(message, passing=True, maybe_billed=True) from None
        if self._usd_per_million is None or reply.input_tokens is None or reply.output_tokens is None:
            return reply
        return dataclasses.replace(reply, usd=self.price(reply.input_tokens, reply.output_tokens))

    def _connection(self) -> "Connection":
        with self._loading:
            if os.getpid() not in self._connections:
                os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
                os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
                try:
                    from lessonloop.models.connection import Connection
                    from lessonloop.models.endpoints import library_model

                    model = library_model(self._model, self._base_url, self._api_key, self._seconds)
                except ImportError as error:
                    extra = _EXTRAS.get(self.name.partition(":")[0], "all")
                    raise missing_extra(f"The model {self.name}", extra) from error
                self._connections[os.getpid()] = Connection(self.name, model, self._seconds, self._api_key)
            return self._connections[os.getpid()]


def _checked_name(model: "str | LibraryModel") -> str:
    if not isinstance(model, str):
        if not hasattr(model, "model_name") or not hasattr(model, "request"):
            raise SetupError(f"A {type(model).__name__} is not a model. Name one of: {_NAMES}.")
        return f"{model.system}:{model.model_name}"
    provider, _, name = model.partition(":")
    if not name:
        raise SetupError(f'Model "{model}" needs both a provider and a name. Use one of: {_NAMES}.')
    if provider not in _EXTRAS:
        raise SetupError(
            f'Model "{model}": "{provider}" is not a known provider. Use one of: {_NAMES}. '
            "For another provider, pass a pydantic-ai model object."
        )
    return model


_starting = threading.Lock()


def _client_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Pooled connections belong to one event loop, so every caller's requests are sent from this one."""
    with _starting:
        return _started_loop(pid)


@functools.cache
def _started_loop(_pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="lessonloop-models", daemon=True).start()
    return loop
