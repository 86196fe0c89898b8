"""A loaded pydantic-ai model: its requests and its listed prices."""

import contextlib
import os
import warnings

from genai_prices import Usage, calc_price
from genai_prices.types import AbstractUsage
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from lessonloop.core.errors import ModelFault
from lessonloop.core.masking import Masker, secrets_in_environment
from lessonloop.core.model import Reply, Request
from lessonloop.models.faults import fault_from
from lessonloop.models.wire import history_from, reply_from


class Connection:
    def __init__(self, name: str, model: Model, seconds: float, api_key: str | None) -> None:
        self._name, self._model, self._seconds = name, model, seconds
        # Servers echo a key that they reject.
        self._masker = Masker([api_key or "", *secrets_in_environment(os.environ)])
        self._takes_temperature = True
        self._is_listed = True  # until a search of the price list, which is slow, finds nothing
        self.window = model.context_window
        # pydantic-ai drops a temperature that a listed model rejects, and warns. The user never set it.
        warnings.filterwarnings("ignore", r"Sampling parameters \['temperature'\]")

    def highest_price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Input that a provider writes to its cache can cost more than plain input."""
        prices = [
            self._price(Usage(input_tokens=input_tokens, cache_write_tokens=n, output_tokens=output_tokens))
            for n in (0, input_tokens)
        ]
        return max((usd for usd in prices if usd is not None), default=None)

    async def send(self, request: Request, max_tokens: int) -> Reply:
        settings = ModelSettings(max_tokens=max_tokens)
        if self._model.system != "bedrock":  # whose time-out is set on its client
            settings["timeout"] = self._seconds
        if request.temperature is not None and self._takes_temperature:
            highest = 1.0 if self._model.system in ("anthropic", "bedrock") else 2.0
            settings["temperature"] = min(request.temperature, highest)
        try:
            response = await self._response(request, settings)
        except Exception as error:
            rejected = isinstance(error, ModelHTTPError) and error.status_code in (400, 422)
            if rejected and "temperature" in settings and "temperature" in str(error).lower():
                self._takes_temperature = False
                message = f"{self._name} rejects a temperature. Later requests leave it out."
                raise ModelFault(message, passing=True, retry_after=0.0) from None
            raise fault_from(error, self._name, self._masker) from error
        return reply_from(response, self._price(response.usage))

    async def _response(self, request: Request, settings: ModelSettings) -> ModelResponse:
        history = history_from(request.messages)
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.parameters,
                    strict=False,
                )
                for tool in request.tools
            ]
        )

        async def ask(chosen: ModelSettings) -> ModelResponse:
            return await model_request(
                self._model, history, model_settings=chosen, model_request_parameters=parameters
            )

        if request.must_call and request.tools:
            # Raised before anything is sent, for a model that cannot be made to call a tool.
            with contextlib.suppress(UserError):
                return await ask({**settings, "tool_choice": "required"})
        return await ask(settings)

    def _price(self, usage: AbstractUsage) -> float | None:
        if not self._is_listed:
            return None
        provider = "aws" if self._model.system == "bedrock" else self._model.system
        try:
            return float(calc_price(usage, self._model.model_name, provider_id=provider).total_price)
        except (LookupError, ValueError) as error:
            self._is_listed = not isinstance(error, LookupError)
            return None
