"""The OpenAPI schema, and Swagger UI served from this machine."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from lapsight.api.access import SESSION_PATH
from lapsight.api.problems import problems
from lapsight.results import Problem


class DocumentedApp(FastAPI):
    def serve_swagger_ui(self) -> None:
        self.mount("/docs/assets", StaticFiles(packages=[("fastapi_swagger", "resources")]))

        @self.get("/docs", include_in_schema=False)
        async def swagger_ui() -> HTMLResponse:
            return get_swagger_ui_html(
                openapi_url="openapi.json",
                title="Lapsight API",
                swagger_js_url="docs/assets/swagger-ui-bundle.js",
                swagger_css_url="docs/assets/swagger-ui.css",
                swagger_favicon_url="docs/assets/favicon-32x32.png",
                # By default it has swagger.io validate the schema.
                swagger_ui_parameters={"validatorUrl": None},
            )

    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI can't see: the middleware's answers, and the shape of our errors."""
        schema = super().openapi()
        components = schema["components"]
        components["schemas"]["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        if self.state.keys.required:
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                statuses = [403, 422] if "422" in operation["responses"] else [403]
                needs_key = path.startswith("/v1") and (path != SESSION_PATH or method == "post")
                if needs_key and self.state.keys.required:
                    operation["security"] = [{"key": []}]
                    statuses.append(401)
                answers = {str(status): answer for status, answer in problems(*statuses).items()}
                operation["responses"] = dict(sorted((operation["responses"] | answers).items()))
        return schema
