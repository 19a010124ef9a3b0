"""Has a LangChain embedding model answer each question once, however often one search fetches."""

from functools import partial
from typing import Any

from ebbing.integrations._private import Overlay


def embed_once(model: Any, *methods: str) -> Any:
    """Return a stand-in for a model. These methods, and their async forms, remember answers."""
    answers: dict[str, Any] = {}

    def call(method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if (key := repr((method, arguments, keywords))) not in answers:
            answers[key] = getattr(model, method)(*arguments, **keywords)
        return answers[key]

    async def acall(method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if (key := repr((method, arguments, keywords))) not in answers:
            answers[key] = await getattr(model, f"a{method}")(*arguments, **keywords)
        return answers[key]

    blocking = {method: partial(call, method) for method in methods}
    awaited = {f"a{method}": partial(acall, method) for method in methods}
    return Overlay(model, **blocking, **awaited)
