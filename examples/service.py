"""A feed service. `make service` starts it on http://127.0.0.1:8000, where you can try it.

It runs in one process and keeps its state in FASTBANDIT_FOLDER. For many processes, set
FASTBANDIT_REDIS to a Redis URL, and run `fastbandit learn` beside them.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import fastbandit as fb

# Any policy can stand here. With epsilon above 0, its log can judge other policies.
POLICY: fb.Policy = fb.LinUCB({"age": float, "device": ["ios", "android", "web"]}, epsilon=0.05)


class Visit(BaseModel):
    age: float
    device: str
    items: list[str]
    k: int = 1


class Click(BaseModel):
    decision: str
    item: str


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    url, folder = os.getenv("FASTBANDIT_REDIS"), os.getenv("FASTBANDIT_FOLDER", "fastbandit-state")
    with fb.serving.Worker(url, POLICY) if url else fb.serving.Local(folder, POLICY) as bandit:
        yield {"bandit": bandit}


app = FastAPI(lifespan=lifespan, docs_url="/")


@app.post("/feed")
def feed(visit: Visit, request: Request) -> dict[str, Any]:
    user = {"age": visit.age / 100, "device": visit.device}
    decision = request.state.bandit.decide(user, visit.items, k=visit.k)
    return {"decision": decision.id, "items": decision.arms}


@app.post("/click", status_code=204)
def click(click: Click, request: Request) -> None:
    request.state.bandit.reward(click.decision, click.item)


@app.exception_handler(ValueError)
def bad_input(request: Request, error: ValueError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=422)
