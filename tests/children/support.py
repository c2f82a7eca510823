import windvane as wv


class Status(wv.Model):
    observed_generation: int | None = None
    conditions: tuple[wv.Condition, ...] = ()


class Spec(wv.Model):
    size: int = 1


class App(wv.Resource):
    KIND = wv.Kind("children.example.com/v1", "App", "apps")  # its CRD has no schema
    spec: Spec = Spec()
    status: Status = Status()


def app(size=1, **labels):
    return App(metadata=wv.Meta(name="a", labels=labels), spec=Spec(size=size))


def path(ns):
    return f"/apis/{App.KIND.api_version}/namespaces/{ns}/apps/a"


async def ready(plane, ns):
    """The status, reason and message of the app's condition, whether or not it fits the model."""
    [found] = (await plane.request("GET", path(ns)))["status"]["conditions"]
    return found["status"], found["reason"], found["message"]


async def names(api):
    return [each.key.name for each in await api.list()]


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= 30]
