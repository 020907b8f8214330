"""The token endpoint of Microsoft Entra, and the Event Grid subscriptions of Azure Resource Manager.

The client secret is `test`. Azurite emits no events, so tests enqueue them directly.
"""

import re
from typing import Any
from urllib.parse import parse_qsl

from mocks.server import Request, Response, create_json_error, create_json_response

ROUTE = re.compile(
    r"(?P<account>/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Storage/storageAccounts/[^/]+)"
    r"/providers/Microsoft\.EventGrid/eventSubscriptions(?:/(?P<name>[A-Za-z0-9-]{3,64}))?"
)
# The value of a token is its scope.
MANAGEMENT_TOKEN = "Bearer https://management.azure.com/.default"
# Short pages make a client follow `nextLink`.
PAGE_SIZE = 1


def issue_token(request: Request) -> Response:
    form = dict(parse_qsl(request.body.decode()))
    if form.get("grant_type") != "client_credentials" or form.get("client_secret") != "test":
        return create_json_response(
            {"error": "invalid_client", "error_description": "AADSTS7000215: Invalid secret."}, 401
        )
    return create_json_response({"token_type": "Bearer", "expires_in": 3599, "access_token": form["scope"]})


class Management:
    def __init__(self) -> None:
        self.accounts: dict[str, dict[str, dict[str, Any]]] = {}

    async def handle(self, request: Request) -> Response:
        if request.path.endswith("/oauth2/v2.0/token"):
            return issue_token(request)
        if request.headers.get("authorization") != MANAGEMENT_TOKEN:
            return create_json_error(401, "InvalidAuthenticationTokenAudience")
        if not (route := ROUTE.fullmatch(request.path)) or "api-version" not in request.query:
            return create_json_error(400, "InvalidRequestUri")
        subscriptions = self.accounts.setdefault(route["account"], {})
        name = route["name"]
        if name is None:
            end = int(request.query.get("skip", 0)) + PAGE_SIZE
            link = (
                f"http://{request.headers['host']}{request.path}?api-version={request.query['api-version']}&skip={end}"
            )
            page = list(subscriptions.values())[end - PAGE_SIZE : end]
            return create_json_response({"value": page, "nextLink": link if end < len(subscriptions) else None})
        if request.method == "PUT":
            properties = request.parse_json()["properties"]
            destination = properties["destination"]
            if (
                destination["endpointType"] != "StorageQueue"
                or destination["properties"]["resourceId"] != route["account"]
            ):
                return create_json_error(400, "InvalidRequest")
            subscriptions[name] = {"name": name, "properties": {**properties, "provisioningState": "Succeeded"}}
            return create_json_response(
                {"name": name, "properties": {**properties, "provisioningState": "Creating"}}, 201
            )
        if request.method == "DELETE":
            return Response(200 if subscriptions.pop(name, None) else 204)
        return (
            create_json_response(subscriptions[name])
            if name in subscriptions
            else create_json_error(404, "ResourceNotFound")
        )
