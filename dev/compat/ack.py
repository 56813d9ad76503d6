"""A sink that only acknowledges, on pynumaflow, to compare what the SDKs cost."""

from collections.abc import AsyncIterable

from pynumaflow.sinker import Datum, Response, Responses, SinkAsyncServer


async def ack(datums: AsyncIterable[Datum]) -> Responses[Response]:
    return Responses(*[Response.as_success(datum.id) async for datum in datums])


if __name__ == "__main__":
    SinkAsyncServer(ack).start()
