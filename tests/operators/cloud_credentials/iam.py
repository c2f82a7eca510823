"""A front for moto's IAM. It adds what moto lacks: policy simulation, boundaries, and AWS's strictness about keys."""

import asyncio
import fnmatch
import re
import secrets
from urllib.parse import parse_qsl, urlencode

from aiohttp import web

from tests.operators.cloud_credentials.clouds import Cloud

PAGE = 4
_OUTDATES = {
    "CreateUser": "GetUser",
    "TagUser": "GetUser",
    "PutUserPolicy": "GetUserPolicy",
    "CreateAccessKey": "ListAccessKeys",
    "DeleteAccessKey": "ListAccessKeys",
}
_XMLNS = 'xmlns="https://iam.amazonaws.com/doc/2010-05-08/"'


class Iam(Cloud):
    throttle = 400, "Throttling"

    def __init__(self, moto):
        super().__init__()
        self.moto, self.client = moto, moto.client("iam")
        self.keys = {}  # every live key: its user and its secret
        self.issued = []  # both halves of every key there has been
        self.allowed = {}  # by user, patterns of actions
        self.boundaries = {}
        self.account_root = None
        self.seen = []  # the user and the form of each call
        self.own = set()
        self.signing_region = "us-east-1"

    def user(self, allowed=("*",), name=None):
        """A user of the test's own, as a Secret's data."""
        name = name or f"admin-{secrets.token_hex(3)}"
        self.client.create_user(UserName=name)
        self.own.add(name)
        self.allowed[name] = list(allowed)
        return self.new_key(name)

    def new_key(self, name):
        key = self.client.create_access_key(UserName=name)["AccessKey"]
        self._issue(name, key["AccessKeyId"], key["SecretAccessKey"])
        return {"aws_access_key_id": key["AccessKeyId"], "aws_secret_access_key": key["SecretAccessKey"]}

    def _issue(self, name, key_id, secret):
        self.keys[key_id] = name, secret
        self.issued += [key_id, secret]

    def owner(self, data):
        """The user whose working key a Secret holds."""
        name, secret = self.keys.get(data["aws_access_key_id"], (None, None))
        return name if secret == data["aws_secret_access_key"] else None

    def identities(self):
        """The ids of the keys of each user that the operator made, as moto has them."""
        names = {each["UserName"] for each in self.client.list_users()["Users"]} - self.own
        listed = {name: self.client.list_access_keys(UserName=name)["AccessKeyMetadata"] for name in names}
        return {name: [each["AccessKeyId"] for each in keys] for name, keys in listed.items()}

    def rights(self, user):
        names = self.client.list_user_policies(UserName=user)["PolicyNames"]
        policies = (self.client.get_user_policy(UserName=user, PolicyName=each)["PolicyDocument"] for each in names)
        return [statement["Action"] for each in policies for statement in each["Statement"]]

    def forget(self):
        """Removes all that the operator made."""
        for user, keys in self.identities().items():
            for key_id in keys:
                self.client.delete_access_key(UserName=user, AccessKeyId=key_id)
                self.keys.pop(key_id, None)
            for name in self.client.list_user_policies(UserName=user)["PolicyNames"]:
                self.client.delete_user_policy(UserName=user, PolicyName=name)
            self.client.delete_user(UserName=user)

    def turn_off(self, key_id):
        self.client.update_access_key(UserName=self.keys[key_id][0], AccessKeyId=key_id, Status="Inactive")

    def writes(self):
        return [each for each in self.calls if not each.startswith(("Get", "List", "Simulate"))]

    async def name(self, request):
        return dict(parse_qsl(await request.text()))["Action"]

    def refusal(self, status, code, message):
        error = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>"
        return web.Response(status=status, text=f"<ErrorResponse {_XMLNS}>{error}</ErrorResponse>")

    async def answer(self, action, request):
        form = dict(parse_qsl(await request.text()))
        key_id, region = re.search(r"Credential=([^/]+)/[^/]+/([^/]+)/iam/", request.headers["Authorization"]).groups()
        if region != self.signing_region:
            return self.refusal(403, "SignatureDoesNotMatch", "Credential should be scoped to a valid region.")
        if key_id not in self.keys or not self.shown(key_id, True):
            return self.refusal(403, "InvalidClientTokenId", f"The key {key_id} is invalid.")
        caller, target = self.keys[key_id][0], form.get("UserName")
        self.seen.append((caller, form))
        if not (action.startswith(("Get", "List", "Simulate")) or self._allows(caller, f"iam:{action}")):
            return self.refusal(403, "AccessDenied", f"{caller} is not authorized to perform iam:{action}")
        if action == "SimulatePrincipalPolicy":
            return self._simulate(form)
        if action == "CreateUser":
            assert re.fullmatch(r"[\w+=,.@-]{1,64}", target)
            self.boundaries[target] = form.get("PermissionsBoundary")
        if action == "DeleteUser" and any(name == target for name, _ in self.keys.values()):
            return self.refusal(409, "DeleteConflict", "Cannot delete entity, must delete access keys first.")
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        headers["Authorization"] = headers["Authorization"].replace(region, "us-east-1")  # moto's users are there

        async def ask(form):
            form = {name: value for name, value in form.items() if name != "Marker"}
            return await asyncio.to_thread(self.moto.send, "POST", "/", urlencode(form), headers)

        if read := _OUTDATES.get(action):
            question = {name: form[name] for name in ("Version", "UserName", "PolicyName") if name in form}
            self.changing((read, target), await ask({"Action": read, **question}))
        status, body = self.shown((action, target), None) or await ask(form)
        text = body.decode()
        if status == 200 and action == "ListAccessKeys" and "Marker" not in form:  # an empty page comes first
            text = re.sub("<member>.*</member>", "", text, flags=re.DOTALL)
            text = text.replace("false</IsTruncated>", "true</IsTruncated><Marker>1</Marker>")
        if status == 200 and action == "CreateAccessKey":
            self._issue(target, *(re.search(f"<{tag}>(.*?)<", text)[1] for tag in ("AccessKeyId", "SecretAccessKey")))
            self.changing(self.issued[-2], False)
        if status == 200 and action == "DeleteAccessKey":
            del self.keys[form["AccessKeyId"]]
        if action == "GetUser" and target is None:
            if boundary := self.boundaries.get(caller):
                arn = f"<PermissionsBoundaryArn>{boundary}</PermissionsBoundaryArn>"
                text = text.replace("</User>", f"<PermissionsBoundary>{arn}</PermissionsBoundary></User>")
            if caller == self.account_root:
                text = re.sub("<UserId>.*?<", "<UserId>123456789012<", text)
        return web.Response(status=status, text=text)

    def _allows(self, user, action):
        return any(fnmatch.fnmatchcase(action, each) for each in self.allowed.get(user, ()))

    def _simulate(self, form):
        user, start = form["PolicySourceArn"].rpartition("/")[2], int(form.get("Marker", 0))
        actions = [value for name, value in form.items() if name.startswith("ActionNames.")]
        members = "".join(
            f"<member><EvalActionName>{action}</EvalActionName>"
            f"<EvalDecision>{'allowed' if self._allows(user, action) else 'implicitDeny'}</EvalDecision></member>"
            for action in actions[start : start + PAGE]
        )
        more = start + PAGE < len(actions)
        paging = f"<IsTruncated>{str(more).lower()}</IsTruncated>" + (f"<Marker>{start + PAGE}</Marker>" * more)
        result = f"<EvaluationResults>{members}</EvaluationResults>{paging}"
        name = "SimulatePrincipalPolicy"
        return web.Response(text=f"<{name}Response {_XMLNS}><{name}Result>{result}</{name}Result></{name}Response>")
