"""The console and the API's page. They are plain files, which hold no secret and load nothing from elsewhere."""

from functools import partial
from importlib.resources import files
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route

_FOLDER = Path(__file__).parent
_SWAGGER_UI = Path(str(files("fastapi_offline") / "static"))
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'self'",
    "Cache-Control": "no-cache",  # Or an upgrade could leave a browser with scripts of two versions.
}

PAGES = {"/": _FOLDER / "index.html", "/docs": _FOLDER / "docs.html"}
PAGES |= {f"/console/{file.name}": file for file in _FOLDER.iterdir() if file.suffix in (".css", ".js")}
PAGES |= {f"/console/{name}": _SWAGGER_UI / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}


def page_routes() -> list[Route]:
    async def send(file: Path, request: Request) -> FileResponse:
        return FileResponse(file, headers=_HEADERS, media_type=_TYPES[file.suffix])

    return [Route(path, partial(send, file), include_in_schema=False) for path, file in PAGES.items()]
