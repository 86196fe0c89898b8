"""OTLP over HTTP. Point an exporter's base endpoint at `/api`."""

import base64
import json
import zlib
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.exceptions import HTTPException

from lessonloop.core.errors import SetupError
from lessonloop.core.values import Json
from lessonloop.web.callers import Reader

router = APIRouter(tags=["An agent"])
PROTOBUF = "application/x-protobuf"
_EXPANSION = 8
_CONTENT = {"application/json": {"schema": {"type": "object"}}, PROTOBUF: {"schema": {"type": "string"}}}


async def _body(request: Request, caller: Reader) -> bytes:
    return await request.body()


@router.post("/traces", openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
def import_spans(request: Request, caller: Reader, raw: Annotated[bytes, Depends(_body)]) -> Response:
    """GenAI and OpenInference spans become runs. A span that is sent again is not stored again."""
    binary = request.headers.get("content-type", "").startswith(PROTOBUF)

    def act() -> None:
        access, content = caller.access(), raw
        try:
            if request.headers.get("content-encoding") == "gzip":
                unzip = zlib.decompressobj(wbits=31)
                content = unzip.decompress(raw, _EXPANSION * caller.server.max_bytes)
                if unzip.unconsumed_tail:
                    raise HTTPException(413, "That is too large once it is unzipped.")
            document = _from_protobuf(content) if binary else json.loads(content, parse_constant=str)
        except (ValueError, RecursionError, zlib.error, DecodeError):
            raise SetupError("That is not an OTLP trace export, in JSON or protobuf.") from None
        access.import_spans(document)

    caller.do(act, atomic=False)
    return Response(b"", media_type=PROTOBUF) if binary else Response("{}", media_type="application/json")


def _from_protobuf(content: bytes) -> Json:
    """OTLP's JSON has ids in hex, where protobuf's own would have base64."""
    document = MessageToDict(ExportTraceServiceRequest.FromString(content))
    for resource in document.get("resourceSpans", ()):
        for span in (it for scope in resource.get("scopeSpans", ()) for it in scope.get("spans", ())):
            for name in {"traceId", "spanId", "parentSpanId"} & set(span):
                span[name] = base64.b64decode(span[name]).hex()
    return document
