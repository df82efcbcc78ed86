"""A chat service with two worker processes. Either may take any turn, and only one pays for a summary.

Needs `pip install starlette uvicorn` and OPENAI_API_KEY. BACKSCROLL_DB, PORT, OPENAI_BASE_URL and OPENAI_MODEL are
optional. It has no authentication, so it listens on loopback only.

    python examples/service.py
    curl localhost:8000/chats/demo -d 'The deploy port is 8443.'
    curl localhost:8000/chats/demo/usage
"""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

import uvicorn
from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import backscroll

MODEL = os.environ.get("OPENAI_MODEL", "gpt-5-mini")
WINDOW = 8000  # small, so that compaction comes soon
MOST_STEPS = 10

logging.basicConfig(format="%(levelname)s [%(process)d] %(message)s")
logging.getLogger("backscroll").setLevel(logging.INFO)

summariser = backscroll.OpenAIChatModel(MODEL, context_window=32_000)


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
    async with backscroll.connect_async(os.environ.get("BACKSCROLL_DB", "service.db")) as db, AsyncOpenAI() as client:
        yield {"db": db, "client": client}


async def session_of(request: Request) -> backscroll.AsyncSession:
    db: backscroll.AsyncDatabase = request.state.db
    return await db.session(request.path_params["id"], context_window=WINDOW, summary_model=summariser)


async def chat(request: Request) -> JSONResponse:
    session = await session_of(request)
    await session.append({"role": "user", "content": (await request.body()).decode(errors="replace")})
    for _ in range(MOST_STEPS):
        messages = await session.context(tools=[session.tool], background=True)
        response = await request.state.client.chat.completions.create(
            model=MODEL, messages=messages, tools=[session.tool]
        )
        await session.report_usage(response.usage)
        reply = response.choices[0].message
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": await session.recall(call.function.arguments)}
            for call in reply.tool_calls or ()
        ]
        await session.extend([reply, *results])  # together, so that no other request comes between a call and result
        if not results:
            return JSONResponse({"reply": reply.content, "worker": os.getpid()})
    return JSONResponse({"error": f"no answer in {MOST_STEPS} steps"}, 502)


async def usage(request: Request) -> JSONResponse:
    session = await session_of(request)
    return JSONResponse({**asdict(await session.usage()), "worker": os.getpid()})


async def refuse(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 400)


app = Starlette(
    routes=[Route("/chats/{id}", chat, methods=["POST"]), Route("/chats/{id}/usage", usage)],
    exception_handlers={backscroll.InvalidInput: refuse},
    lifespan=lifespan,
)

if __name__ == "__main__":
    uvicorn.run("service:app", port=int(os.environ.get("PORT", "8000")), workers=2, timeout_worker_healthcheck=60)
