"""The scripted sink of conformance-tests/SDKS.md, on pynumaflow's async server."""

import asyncio
import json
import sys
from base64 import b64encode
from collections.abc import AsyncIterable
from datetime import UTC, datetime, timedelta
from typing import Any

from pynumaflow.sinker import (
    Datum,
    Message,
    Response,
    Responses,
    SinkAsyncServer,
    SystemMetadata,
    UserMetadata,
)

Script = dict[str, Any]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
counts = {"calls": 0, "running": 0}


def parse(value: bytes) -> tuple[Script, bytes]:
    if not value.startswith(b'{"do":'):
        return {"do": "success"}, value
    line, _, data = value.partition(b"\n")
    return json.loads(line), data


def micros(time: datetime) -> int:
    # The SDK gives times in UTC, with no zone.
    return (time.replace(tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)


def encoded(metadata: UserMetadata | SystemMetadata) -> dict[str, dict[str, str]]:
    return {
        group: {
            key: b64encode(metadata.value(group, key) or b"").decode()
            for key in metadata.keys(group)
        }
        for group in metadata.groups()
    }


def echo(datum: Datum, position: int) -> Script:
    return {
        "position": position,
        "value": b64encode(datum.value).decode(),
        "keys": datum.keys,
        "headers": datum.headers,
        "event_time": micros(datum.event_time),
        "watermark": micros(datum.watermark),
        "user_metadata": encoded(datum.user_metadata),
        "system_metadata": encoded(datum.system_metadata),
    }


def message(script: Script, data: bytes) -> Message:
    metadata = None
    if "user_metadata" in script:
        metadata = UserMetadata()
        for group, entries in script["user_metadata"].items():
            metadata[group] = {key: text.encode() for key, text in entries.items()}
    return Message(data * script.get("times", 1), script.get("keys"), metadata)


async def respond(datum: Datum, position: int) -> list[Response] | None:
    """The responses to one message, or None to stop reading."""
    script, data = parse(datum.value)
    success = Response.as_success(datum.id)

    def failure(text: str) -> Response:
        return Response.as_failure(datum.id, text)

    match script["do"]:
        case "failure":
            return [failure(script.get("text", ""))]
        case "fallback":
            return [Response.as_fallback(datum.id)]
        case "serve" | "nack":
            return [failure("unsupported")]
        case "on_success":
            return [Response.as_on_success(datum.id)]
        case "confirm":
            return [Response.as_on_success(datum.id, message(script, data))]
        case "echo":
            return [failure(json.dumps(echo(datum, position)))]
        case "measure":
            return [failure(str(len(datum.value)))]
        case "count":
            return [failure(json.dumps(counts))]
        case "hold":
            print("scripted: holding", file=sys.stderr, flush=True)
            await asyncio.sleep(script["ms"] / 1000)
        case "forget":
            return []
        case "return":
            return None
        case "repeat":
            named = {"success": success, "failure": failure("scripted")}
            return [named[status] for status in script["statuses"]]
        case "stranger":
            return [Response.as_success("stranger"), success]
        case "panic":
            raise RuntimeError(script["text"])
    return [success]


async def handle(datums: AsyncIterable[Datum]) -> Responses[Response]:
    counts["calls"] += 1
    counts["running"] += 1
    responses: list[Response] = []
    position = 0
    try:
        async for datum in datums:
            more = await respond(datum, position)
            if more is None:
                break
            responses += more
            position += 1
    finally:
        counts["running"] -= 1
    return Responses(*responses)


if __name__ == "__main__":
    SinkAsyncServer(handle).start()
