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
    throttle = 429, "TooManyRequests"

    def __init__(self):
        super().__init__()
        self.applications = {}  # display names by id; each one's appId is its id too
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
        # One to a page, and cut before it is filtered. The first is empty.
        start, listed = int(request.query.get("$skiptoken", 0)), [(None, None), *self.applications.items()]
        page = {"value": [{"id": id, "appId": id} for id, each in listed[start : start + 1] if each == wanted]}
        link = {"@odata.nextLink": str(request.url.update_query({"$skiptoken": start + 1}))}
        return web.json_response(page | (link if start + 1 < len(listed) else {}))
