"""What a newcomer is told. The command line's messages are also those of `windvane dev`."""

import subprocess
import sys

import pytest

import windvane as wv
from tests.support.commands import command, environment
from windvane.kinds.core_v1 import ConfigMap

SOURCE = """\
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap
def setup(mgr):
    {}
operator = wv.Operator("mine", setup)
"""


def complaint(tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    done = command("run", "mine.py", cwd=tmp_path)
    assert done.returncode == 1
    return done.stderr


def test_a_refused_declaration_is_one_line_with_its_place(tmp_path):
    (line,) = complaint(tmp_path, SOURCE.format("mgr.cache(ConfigMap, 'aply')")).splitlines()
    assert "'aply' is not a verb: use get" in line and line.endswith("(mine.py:4)")


@pytest.mark.parametrize(
    ("source", "last"),
    [
        (SOURCE.format("mgr.cache(ConfigMap"), "SyntaxError"),
        (SOURCE.format("mgr.cache(Secret)"), "NameError"),
        (SOURCE.format("pass").replace("(mgr)", "(mgr, options)"), "give Operator the options' model too"),
    ],
    ids=["syntax", "name", "signature"],
)
def test_a_traceback_starts_in_the_authors_own_file(tmp_path, source, last):
    lines = complaint(tmp_path, source).splitlines()
    assert "mine.py" in next(line for line in lines if line.startswith("  File")) and last in lines[-1]


@pytest.mark.parametrize(
    ("kind", "cure"),
    [
        (wv.Kind("v1", "ConfigMap", "configmap"), "the server's is 'configmaps'"),
        (wv.Kind("v1", "Node", "nodes"), "give it namespaced=False"),
    ],
)
async def test_a_wrong_kind_stops_a_test_at_once(plane, kind, cure):
    class Mine(wv.Resource):
        KIND = kind

    with pytest.raises(wv.Error, match=cure):
        async with plane.run(wv.Operator("mine", lambda mgr: mgr.cache(Mine))):
            pass


async def test_a_stored_object_that_does_not_fit_the_model_is_named_with_the_field(plane, caplog):
    class Mine(wv.Resource):
        KIND = ConfigMap.KIND
        data: dict[str, int]

    namespace = await plane.namespace()
    await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="a"), data={"n": "1"}))
    async with plane.run(wv.Operator("mine", lambda mgr: mgr.cache(Mine, namespace=namespace))) as running:
        await running.until(lambda: f"{namespace}/a does not fit Mine: Expected `int`, got `str`" in caplog.text)


def test_the_fixture_names_the_extra_that_it_lacks(tmp_path):
    (tmp_path / "conftest.py").write_text("import sys; sys.modules['cryptography'] = None")
    (tmp_path / "test_mine.py").write_text("def test_mine(plane): pass")
    argv = [sys.executable, "-m", "pytest"]
    done = subprocess.run(argv, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert "the plane fixture needs the extra windvane[testing]" in done.stdout
