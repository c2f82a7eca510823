"""A stateful stand-in for Microsoft's sign-in and for Graph's app registrations."""

import re

from aiohttp import web

from tests.operators.cloud_credentials.clouds import Cloud

ROOT = {
    f"azure_{name}": f"the-{name}-of-azure".replace("_", "-")
    for name in (
        "client_id",
        "client_secret",
        "region",
        "resourcegroup",
        "resource_prefix",
        "subscription_id",
        "tenant_id",
    )
}
TOKEN = "a-token-for-graph"


class Graph(Cloud):
    def __init__(self):
        super().__init__()
        self.applications = {}  # display names by id
        self.scopes = []

    async def name(self, request):
        return {"POST": "token", "GET": "list", "DELETE": "delete"}[request.method]

    def refusal(self, status, code, message):
        return web.json_response({"error": {"code": code, "message": message}}, status=status)

    async def answer(self, name, request):
        if name == "token":
            form = await request.post()
            assert request.path == f"/{ROOT['azure_tenant_id']}/oauth2/v2.0/token"
            assert (form["grant_type"], form["client_id"]) == ("client_credentials", ROOT["azure_client_id"])
            self.scopes.append(form["scope"])
            if form["client_secret"] != ROOT["azure_client_secret"]:
                return web.json_response({"error": "invalid_client"}, status=401)
            return web.json_response({"access_token": TOKEN})
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        if name == "delete":
            del self.applications[request.path.removeprefix("/v1.0/applications/")]
            return web.Response(status=204)
        assert request.path == "/v1.0/applications"
        wanted = re.fullmatch(r"displayName eq '((?:[^']|'')*)'", request.query["$filter"])[1].replace("''", "'")
        return web.json_response({"value": [{"id": id} for id, each in self.applications.items() if each == wanted]})
