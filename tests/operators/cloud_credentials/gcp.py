"""A stateful stand-in for Google's APIs. Every path, query, body and answer must fit Google's discovery documents."""

import base64
import copy
import functools
import json
import re
import secrets
import time
from importlib import metadata

from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.operators.cloud_credentials.clouds import Cloud
from windvane.operators.cloud_credentials.platforms.gcp_formats import TO_MINT

PROJECT, NUMBER = "my-project", "4711"
FILE = "service_account.json"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
MANY = [f"compute.things{number}.get" for number in range(230)]
_TYPES = {"string": str, "integer": int, "boolean": bool, "number": (int, float), "any": object}


@functools.cache
def methods():
    """Each method of the three APIs, with the pattern of its path and its API's schemas."""

    def walk(resource):
        yield from resource.get("methods", {}).values()
        for each in resource.get("resources", {}).values():
            yield from walk(each)

    found, package = [], metadata.distribution("google-api-python-client")
    for api in ("iam", "cloudresourcemanager", "serviceusage"):
        path = package.locate_file(f"googleapiclient/discovery_cache/documents/{api}.v1.json")
        document = json.loads(path.read_text())
        for method in walk(document):
            pattern = re.compile("/" + re.sub(r"\{\w+\}", "([^/]+)", method["flatPath"]))
            found.append((method, pattern, document["schemas"]))
    return found


def check(value, schema, schemas):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    if schema["type"] == "object":
        for name, item in value.items():
            check(item, schema.get("additionalProperties") or schema["properties"][name], schemas)
    elif schema["type"] == "array":
        assert isinstance(value, list)
        for item in value:
            check(item, schema["items"], schemas)
    else:
        assert isinstance(value, _TYPES[schema["type"]])
        assert value in schema.get("enum", [value])


@functools.cache
def signing_key():
    return rsa.generate_private_key(65537, 2048)


class Refusal(Exception):
    pass


def _etag():
    return base64.b64encode(secrets.token_bytes(6)).decode()


class Google(Cloud):
    def __init__(self):
        super().__init__()
        self.accounts, self.keys, self.tokens, self.allowed = {}, {}, {}, {}
        self.roles = {
            "roles/storage.admin": {"includedPermissions": ["storage.buckets.create", "storage.untestable.get"]},
            "roles/dns.admin": {"includedPermissions": ["dns.changes.create"]},
            "roles/compute.viewer": {"includedPermissions": MANY},
        }
        self.testable = [*sorted(TO_MINT), "storage.buckets.create", "dns.changes.create", *MANY]
        self.enabled = ["iam", "cloudresourcemanager", "serviceusage", "storage", "compute"]
        self.policy = {"etag": _etag(), "bindings": [{"role": "roles/owner", "members": ["user:a@example.com"]}]}
        self.issued, self.seen, self.own = [], [], set()
        self.refuses_to_test = {"storage.untestable.get"}
        self.testable += self.refuses_to_test
        self.key_facts = {}  # by id, what a listing says beside the name
        self.grants = {}  # by refresh token or subject token, the id of a key of the account that it stands for

    def user(self, allowed=None):
        """An account of the test's own, as a Secret's data. By default it may do anything."""
        email = f"admin-{secrets.token_hex(3)}@{PROJECT}.iam.gserviceaccount.com"
        self.accounts[email], self.allowed[email] = {"email": email}, allowed
        self.own.add(email)
        return {FILE: self.new_key(email)}

    def new_key(self, email):
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key_id, pem = secrets.token_hex(20), signing_key().private_bytes(*encoding).decode()
        self.keys[key_id] = email
        self.issued += [key_id, pem.splitlines()[3]]
        fields = {"private_key_id": key_id, "private_key": pem, "client_email": email, "project_id": PROJECT}
        return json.dumps({"type": "service_account", "token_uri": f"{self.url}/token", **fields})

    def owner(self, data):
        return self.keys.get(json.loads(data[FILE])["private_key_id"], "").partition("@")[0] or None

    def identities(self):
        return {
            email.partition("@")[0]: [key for key, owner in self.keys.items() if owner == email]
            for email in self.accounts.keys() - self.own
        }

    def bound(self, account):
        members = ((each["role"], member) for each in self.policy["bindings"] for member in each["members"])
        return sorted(role for role, member in members if f"serviceAccount:{account}@" in member)

    def rights(self, account):
        return [self.roles[role]["includedPermissions"][:3] for role in self.bound(account)]

    def forget(self):
        """Removes all that the operator made."""
        for email in self.accounts.keys() - self.own:
            self.remove(email)
        self.roles = {name: role for name, role in self.roles.items() if name.startswith("roles/")}
        self.policy["bindings"] = [each for each in self.policy["bindings"] if each["role"] == "roles/owner"]

    def writes(self):
        return [each for each in self.calls if re.search(r"\.(create|delete|undelete|patch|setIamPolicy)$", each)]

    def _match(self, request):
        matching = [
            (method, found.groups(), schemas)
            for method, pattern, schemas in methods()
            if method["httpMethod"] == request.method and (found := pattern.fullmatch(request.path))
        ]
        return max(matching, key=lambda each: len(re.sub(r"\{\w+\}", "", each[0]["flatPath"])))

    async def name(self, request):
        if request.path == "/token" or request.path.endswith(":generateAccessToken"):
            return "token"
        return self._match(request)[0]["id"].partition(".")[2]

    def refusal(self, status, code, message):
        return web.json_response({"error": {"code": status, "status": code, "message": message}}, status=status)

    async def answer(self, name, request):
        if name == "token":
            return await self._sign_in(request)
        method, parts, schemas = self._match(request)
        for parameter, value in request.query.items():
            assert method["parameters"][parameter]["location"] == "query"
            assert value in method["parameters"][parameter].get("enum", [value])
        body = await request.json() if request.can_read_body else None
        assert (body is not None) == ("request" in method)
        if body is not None:
            check(body, method["request"], schemas)
        bearer = request.headers["Authorization"].removeprefix("Bearer ")
        caller = self.keys.get(self._signer(bearer, None) if bearer.count(".") == 2 else self.tokens.get(bearer))
        if caller is None:
            return self.refusal(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
        self.seen.append((caller, name))
        may_write = self.allowed.get(caller, ()) is None or set(self.allowed.get(caller, ())) >= TO_MINT
        if name in self.writes() and not may_write:
            return self.refusal(403, "PERMISSION_DENIED", "The caller does not have permission")
        try:
            handler = getattr(self, "_" + "_".join(name.split(".")[-2:]))
            answer = handler(parts=parts, body=body, query=request.query, caller=caller, path=request.path[4:])
        except Refusal as refusal:
            return self.refusal(*(*refusal.args, "refused")[:3])
        check(answer, method["response"], schemas)
        return web.json_response(answer)

    async def _sign_in(self, request):
        if request.path != "/token":
            assert (await request.json())["scope"] == [SCOPE]
            assert self.tokens[request.headers["Authorization"].removeprefix("Bearer ")] == "federated"
            key_id = next(key for key, email in self.keys.items() if f"/{email}:" in request.path)
            return web.json_response({"accessToken": self._token(key_id), "expireTime": "2999-01-01T00:00:00Z"})
        form = await request.post()
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            key_id = self._signer(form["assertion"], "https://oauth2.googleapis.com/token")
        elif form["grant_type"] == "refresh_token":
            key_id = form["client_id"] and form["client_secret"] and self.grants.get(form["refresh_token"])
        else:
            assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
            assert form["scope"] in (SCOPE, "https://www.googleapis.com/auth/iam")
            key_id = self.grants.get(form["subject_token"])
        if not key_id:
            return web.json_response({"error": "invalid_grant", "error_description": "Invalid JWT"}, status=400)
        return web.json_response({"access_token": self._token(key_id), "expires_in": 3599})

    def _token(self, key_id):
        self.tokens[token := f"ya29.{secrets.token_urlsafe()}"] = key_id
        self.issued.append(token)
        return token

    def _signer(self, jwt, audience):
        """The id of the key that signed it, if that key works. One with no audience is itself a bearer token."""
        header, claims, signature = (base64.urlsafe_b64decode(each + "==") for each in jwt.split("."))
        signing_key().public_key().verify(
            signature, jwt.rpartition(".")[0].encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        header, claims = json.loads(header), json.loads(claims)
        assert (header["alg"], claims.get("aud"), claims["scope"]) == ("RS256", audience, SCOPE)
        assert audience or claims["sub"] == claims["iss"]
        assert claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        self.issued.append(jwt[-40:])
        works = self.keys.get(header["kid"]) == claims["iss"] and self.shown(header["kid"], True)
        return header["kid"] if works else None

    def turn_off(self, key_id):
        self.key_facts[key_id] = {"disabled": True}

    def _page(self, name, items, token, size):
        if token is None:
            return {"nextPageToken": "0"}
        start = int(token)
        more = {"nextPageToken": str(start + size)} if start + size < len(items) else {}
        return {name: items[start : start + size], **more}

    def _found(self, things, name):
        if name not in things or not self.shown(name, True):
            raise Refusal(404, "NOT_FOUND")
        return things[name]

    def _guard(self, stored, sent):
        if sent["etag"] != stored["etag"]:
            raise Refusal(409, "ABORTED")

    def _permissions_queryTestablePermissions(self, body, **_):
        assert body["fullResourceName"] == f"//cloudresourcemanager.googleapis.com/projects/{PROJECT}"
        return self._page("permissions", [{"name": each} for each in self.testable], body.get("pageToken"), 200)

    def _projects_testIamPermissions(self, body, caller, **_):
        assert 0 < len(body["permissions"]) <= 100
        assert set(body["permissions"]) <= set(self.testable)
        for each in self.refuses_to_test & set(body["permissions"]):
            raise Refusal(400, "INVALID_ARGUMENT", f"Permission {each} is not valid for this resource.")
        allowed = self.allowed.get(caller, ())
        return {"permissions": [each for each in body["permissions"] if allowed is None or each in allowed]}

    def _projects_get(self, parts, **_):
        return self._found({PROJECT: {"projectId": PROJECT, "projectNumber": NUMBER}}, parts[0])

    def _services_list(self, parts, query, **_):
        assert (parts, query["filter"]) == (("projects", NUMBER), "state:ENABLED")
        services = [{"name": f"projects/{NUMBER}/services/{each}.googleapis.com"} for each in self.enabled]
        return self._page("services", services, query.get("pageToken"), 3)

    def _projects_getIamPolicy(self, body, **_):
        assert body["options"]["requestedPolicyVersion"] == 3
        return copy.deepcopy(self.policy)

    def _projects_setIamPolicy(self, body, **_):
        policy = body["policy"]
        self._guard(self.policy, policy)
        assert policy["version"] == 3
        for binding in policy["bindings"]:
            assert binding["members"]
            assert binding["role"] == "roles/owner" or not self.roles[binding["role"]].get("deleted")
            for kind, _colon, email in (each.partition(":") for each in binding["members"]):
                if kind == "serviceAccount" and not self.shown(email, email in self.accounts):
                    raise Refusal(400, "INVALID_ARGUMENT", f"Service account {email} does not exist.")
            if not self.shown(binding["role"], True):
                raise Refusal(400, "INVALID_ARGUMENT", f"Role ({binding['role']}) does not exist in the hierarchy.")
        self.policy = {**policy, "etag": _etag()}
        return self.policy

    def _roles_get(self, path, **_):
        return self._found(self.roles, path)

    def _roles_create(self, path, body, **_):
        assert re.fullmatch(r"[a-zA-Z0-9_.]{3,64}", body["roleId"])
        assert len(body["role"]["title"]) <= 100
        if (name := f"{path}/{body['roleId']}") in self.roles:
            raise Refusal(409, "ALREADY_EXISTS")
        self.changing(name, False)
        self.roles[name] = {**body["role"], "etag": _etag()}
        return self.roles[name]

    def _roles_undelete(self, path, body, **_):
        role = self._found(self.roles, path.removesuffix(":undelete"))
        self._guard(role, body)
        role.update(deleted=False, etag=_etag())
        return role

    def _roles_patch(self, path, body, query, **_):
        role = self._found(self.roles, path)
        self._guard(role, body)
        assert not role.get("deleted")
        role.update({name: body[name] for name in query["updateMask"].split(",")}, etag=_etag())
        return role

    def _serviceAccounts_create(self, body, **_):
        assert re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", body["accountId"])
        assert len(body["serviceAccount"]["displayName"]) <= 100
        if (email := f"{body['accountId']}@{PROJECT}.iam.gserviceaccount.com") in self.accounts:
            raise Refusal(409, "ALREADY_EXISTS")
        self.changing(email, False)
        self.accounts[email] = {"email": email, **body["serviceAccount"]}
        return self.accounts[email]

    def _serviceAccounts_get(self, parts, **_):
        return self._found(self.accounts, parts[1])

    def _serviceAccounts_delete(self, parts, **_):
        self._found(self.accounts, parts[1])
        self.remove(parts[1])
        return {}

    def remove(self, email):
        del self.accounts[email]
        self.keys = {key: owner for key, owner in self.keys.items() if owner != email}
        member = f"serviceAccount:{email}"
        for binding in self.policy["bindings"]:
            binding["members"] = [f"deleted:{each}?uid=1" if each == member else each for each in binding["members"]]

    def _keys_of(self, email):
        return [key for key, owner in self.keys.items() if owner == email]

    def _keys_list(self, parts, query, path, **_):
        self._found(self.accounts, parts[1])
        ids = self.shown(("keys", parts[1]), self._keys_of(parts[1]))
        ids = ids + ([] if query.get("keyTypes") == "USER_MANAGED" else ["googles-own"])
        lasting = {"validBeforeTime": "9999-12-31T23:59:59Z"}
        return {"keys": [{"name": f"{path}/{id}", **self.key_facts.get(id, lasting)} for id in ids]} if ids else {}

    def _keys_create(self, parts, path, **_):
        self._found(self.accounts, parts[1])
        self.changing(("keys", parts[1]), self._keys_of(parts[1]))
        file = self.new_key(parts[1])
        self.changing(key_id := json.loads(file)["private_key_id"], False)
        return {"name": f"{path}/{key_id}", "privateKeyData": base64.b64encode(file.encode()).decode()}

    def _keys_delete(self, parts, **_):
        if self.keys.get(parts[2]) != parts[1]:
            raise Refusal(404, "NOT_FOUND")
        self.changing(("keys", parts[1]), self._keys_of(parts[1]))
        del self.keys[parts[2]]
        return {}
