"""Azure: passthrough and tokens, and the removal of app registrations that old releases minted."""

import logging
from typing import Any
from urllib.parse import quote

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.cloud_credentials.platforms.base import (
    OPENSHIFT_TOKEN_PATH,
    Content,
    Data,
    Facts,
    Job,
    Orphaned,
    Platform,
    decoded,
    text,
)

log = logging.getLogger(__name__)

TOKEN_FILE = "azure_federated_token_file"

_KEYS = ("client_id", "client_secret", "region", "resourcegroup", "resource_prefix", "subscription_id", "tenant_id")
_MOST_PAGES = 1000
_HOSTS = {  # to sign in, and Graph
    "AzurePublicCloud": ("login.microsoftonline.com", "graph.microsoft.com"),
    "AzureUSGovernmentCloud": ("login.microsoftonline.us", "graph.microsoft.us"),
    "AzureChinaCloud": ("login.chinacloudapi.cn", "microsoftgraph.chinacloudapi.cn"),
    "AzureGermanCloud": ("login.microsoftonline.de", "graph.microsoft.de"),
}


class Spec(wv.Model):
    client_id: str = wv.field(default="", name="azureClientID")
    tenant_id: str = wv.field(default="", name="azureTenantID")
    region: str = wv.field(default="", name="azureRegion")
    subscription_id: str = wv.field(default="", name="azureSubscriptionID")


class Azure(Platform[Spec]):
    name = "Azure"
    prefix = "Azure"
    root = "azure-credentials"
    spec = Spec
    accepts_mint = True
    token_path = OPENSHIFT_TOKEN_PATH
    identity_field = "name"

    def copy(self, root: Data) -> Content:
        return Content({f"azure_{key}": root.get(f"azure_{key}", b"") for key in _KEYS}, drop=[TOKEN_FILE])

    def federated(self, spec: Spec, path: str, facts: Facts) -> Content | None:
        values = {name: getattr(spec, name) for name in spec.__struct_fields__}
        if not any(values.values()):
            return None
        if missing := [
            wire for name, wire in zip(values, spec.__struct_encode_fields__, strict=True) if not values[name]
        ]:
            raise wv.Error(f"short-lived tokens also need {', '.join(missing)} in the providerSpec")
        data = {f"azure_{name}": value.encode() for name, value in values.items()}
        return Content({**data, TOKEN_FILE: path.encode()}, drop=["azure_client_secret"])

    async def provision(self, job: Job, spec: Spec) -> None:
        await super().provision(job, spec)
        if name := self.identity(job.recorded):
            try:
                await self._unregister(job, name)
            except CloudError as error:
                raise Orphaned(f"cannot delete the app registration {name}: {error}") from None
            await job.record(self.status(name="", appID="", secretLastResourceVersion=""))

    async def deprovision(self, job: Job) -> None:
        name = self.identity(job.recorded)
        try:
            await self._unregister(job, name)
        except CloudError as error:
            if error.throttled:  # Graph has only asked us to come back later
                raise
            log.warning("the app registration %s is left behind; delete it by hand: %s", name, error)

    async def _unregister(self, job: Job, name: str) -> None:
        needed = ("azure_tenant_id", "azure_client_id", "azure_client_secret")
        try:
            root = {key: decoded(job.root.present(), key).strip() for key in needed}
            app_id = text(job.recorded, "appID")
        except wv.Error as error:
            raise CloudError(str(error)) from None
        if missing := [key for key in needed if not root[key]]:
            raise CloudError(f"{job.root} lacks {missing[0]}")
        cloud = job.facts.azure_cloud or "AzurePublicCloud"
        if cloud not in _HOSTS:
            raise CloudError(f"{cloud} has no Microsoft Graph")
        login, graph = (self._http.options.azure_endpoint or f"https://{host}" for host in _HOSTS[cloud])
        form = {
            "grant_type": "client_credentials",
            "client_id": root["azure_client_id"],
            "client_secret": root["azure_client_secret"],
            "scope": f"https://{_HOSTS[cloud][1]}/.default",
        }
        url = f"{login}/{quote(root['azure_tenant_id'], safe='')}/oauth2/v2.0/token"
        token = str((await self._http.request("signing in", "POST", url, form=form)).get("access_token", ""))
        url, headers = f"{graph}/v1.0/applications", {"Authorization": f"Bearer {token}"}
        found = await self._named(name, url, headers)
        if app_id:  # anyone may give a registration the same name
            found = [each for each in found if str(each.get("appId")).lower() == app_id.lower()]
        if len(found) > 1:
            raise CloudError(f"{len(found)} registrations have that name")
        for each in found:
            try:
                one = f"{url}/{quote(each['id'], safe='')}"
                await self._http.request(f"deleting {name}", "DELETE", one, headers=headers, write=True)
            except CloudError as error:
                if error.status != 404:
                    raise

    async def _named(self, name: str, url: str, headers: dict[str, str]) -> list[dict[str, Any]]:
        """From every page, of which any may be empty."""
        query: dict[str, str] | None = {"$filter": "displayName eq '{}'".format(name.replace("'", "''"))}
        found, link = [], url
        for _ in range(_MOST_PAGES):
            page = await self._http.request("finding it", "GET", link, headers=headers, params=query)
            if not isinstance(page.get("value"), list):
                raise CloudError("finding it: the answer holds no list")
            found += page["value"]
            link, query = page.get("@odata.nextLink", ""), None
            if not link:
                return found
            if not str(link).startswith(f"{url}?"):  # the token goes to no other place
                raise CloudError("finding it: the next page is not Graph's")
        raise CloudError(f"finding it: there are more than {_MOST_PAGES} pages")
