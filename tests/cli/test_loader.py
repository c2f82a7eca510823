import shlex
import sys
from importlib.util import find_spec

import pytest

from tests.support.commands import command
from windvane._base import origin
from windvane._base.errors import Error
from windvane._base.version import version
from windvane._cli.main import main
from windvane._flags.parse import Help
from windvane._loader import load

HEAD = "import windvane as wv\ndef make(name): return wv.Operator(name, lambda mgr: None)\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(origin, "_claimed", set())
    yield write
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def loaded(*argv):
    operator, words, rest = load(argv)
    return operator.name, words, rest


def test_a_file_gives_its_only_operator_and_can_import_its_neighbours(write):
    write("app/neighbour.py", "NAME = 'near'")
    write("app/thing.py", f"{HEAD}from neighbour import NAME\nalias = anything = make(NAME)")
    assert loaded("app/thing.py", "--a", "b") == ("near", ["app/thing.py"], ["--a", "b"])


def test_a_file_named_like_a_standard_module_does_not_replace_it(write):
    write("operator.py", f"{HEAD}import colorsys\nop = make(colorsys.rgb_to_hls.__module__)")
    write("colorsys.py", "raise SystemExit")
    assert loaded("operator.py")[0] == "colorsys"
    assert hasattr(sys.modules["operator"], "itemgetter")


def test_an_attribute_picks_from_a_file_or_a_module(write):
    write("pair.py", f"{HEAD}a, b = make('a'), make('b')")
    assert (loaded("pair.py:a")[0], loaded("pair:b")[0]) == ("a", "b")
    with pytest.raises(Error, match=r"name one of pair\.py:a, pair\.py:b"):
        load(["pair.py"])


def test_a_mapping_has_sub_commands_and_may_have_a_default(write):
    write("roles.py", f"{HEAD}operator = dict(leader=make('l'), member=make('m'))\nlax = {{'': make('d'), **operator}}")
    assert loaded("roles.py", "member", "-v") == ("m", ["roles.py", "member"], ["-v"])
    assert loaded("roles:lax", "-v") == ("d", ["roles:lax"], ["-v"])
    with pytest.raises(Error, match="needs a sub-command: choose from leader, member"):
        load(["roles.py", "-v"])
    with pytest.raises(Error, match='no sub-command "boss": choose from leader, member'):
        load(["roles:lax", "boss"])
    with pytest.raises(Help, match="leader, member"):
        load(["roles.py", "--help"])


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["rnu"], 'unknown command "rnu": did you mean run?'),
        (["run"], "name the operator first"),
        (["run", "--kubeconfig=x", "calico"], "name the operator first"),
        (["run", "calco"], 'unknown operator "calco": give a .py file, module:attribute, or one of calico'),
        (["run", "absent.py"], 'cannot read "absent.py": No such file'),
        (["run", "absent.inner:op"], 'there is no module "absent.inner"'),
        (["run", "empty.py"], "empty.py holds no operator"),
        (["run", "empty:op"], 'empty has no attribute "op"'),
        (["run", "empty:number"], "not a windvane.Operator"),
        (["run", "good.py", "--bogus"], "unknown flag --bogus"),
        (["run", "good.py", "--metrics-bind-address=80"], "--metrics-bind-address: '80'"),
        (["run", "good.py", "--kubeconfig=absent"], "kubeconfig absent"),
        (["why"], "why takes one key"),
        (["why", "--address=nowhere", "a"], 'invalid value "nowhere" for --address'),
    ],
)
def test_a_mistake_on_the_command_line_is_one_line_and_status_1(write, capsys, argv, message):
    write("empty.py", "number = 1")
    write("good.py", f"{HEAD}import logging\nlogging.warning('noise')\noperator = make('good')")
    assert main(argv) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize(
    ("argv", "text"),
    [
        (["--version"], f"windvane {version()}\n"),
        (["run", "calico", "-v"], f"windvane {version()}\n"),
        ([], "run OPERATOR [flags]"),
        (["help", "why"], "Usage: windvane why"),
        (["run", "--help"], "calico"),
        (["run", "calico", "--help"], "Usage: windvane run calico [flags]"),
    ],
)
def test_help_and_the_version_go_to_stdout_with_status_0(capsys, argv, text):
    assert main(argv) == 0
    assert text in capsys.readouterr().out


@pytest.mark.parametrize("mistake", ["import absent_library", "make('Not A Name')"])
def test_a_mistake_in_the_author_s_file_keeps_its_traceback(write, mistake):
    write("broken.py", HEAD + mistake)
    result = command("run", "broken.py")
    assert result.returncode == 1
    assert 'broken.py", line 3' in result.stderr


def test_only_the_chosen_operator_is_imported():
    imported = command("run", "examples/mirror.py", "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "windvane.kinds.core_v1" in imported
    assert "windvane.operators" not in imported


def test_a_missing_extra_is_named_with_a_command_that_installs_it(write, tmp_path):
    write("sitecustomize.py", "import sys\nsys.modules['grpc'] = sys.modules['aetcd'] = None")
    result = command("demo", PYTHONPATH=str(tmp_path))
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "windvane[calico,testing]" in line
    words = shlex.split(line.partition("install it with: ")[2])
    assert words[0] == (sys.executable if find_spec("pip") else "uv")
    assert {"grpcio", "aetcd", "cryptography"} <= {word.partition(">")[0] for word in words}
    assert not any(word.startswith("windvane") for word in words)
