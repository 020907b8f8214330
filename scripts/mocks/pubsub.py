"""Pub/Sub's REST API, for machines without Google's emulator, which is in no package registry."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from mocks.server import Request, Response, create_json_error, create_json_response


@dataclass
class Resource:
    """A topic or a subscription. A pulled message is never redelivered."""

    settings: dict[str, Any]
    policy: dict[str, Any] = field(default_factory=lambda: {"etag": "ACAB"})
    messages: list[Any] = field(default_factory=list)


class PubSub:
    def __init__(self) -> None:
        self.resources: dict[str, Resource] = {}

    async def handle(self, request: Request) -> Response:
        name, _, verb = request.path.removeprefix("/v1/").partition(":")
        if request.method == "PUT":
            if name in self.resources:
                return create_json_error(409, "ALREADY_EXISTS")
            self.resources[name] = Resource(request.parse_json())
        if (resource := self.resources.get(name)) is None:
            return create_json_error(404, "NOT_FOUND")
        match verb:
            case "publish":
                for subscription in self.resources.values():
                    if subscription.settings.get("topic") == name:
                        subscription.messages += request.parse_json()["messages"]
            case "pull":
                received = [{"ackId": uuid.uuid4().hex, "message": message} for message in resource.messages]
                resource.messages = []
                return create_json_response({"receivedMessages": received})
            case "getIamPolicy" | "setIamPolicy":
                resource.policy = request.parse_json().get("policy", resource.policy)
                return create_json_response(resource.policy)
            case "" if request.method == "DELETE":
                del self.resources[name]
        return create_json_response({})
