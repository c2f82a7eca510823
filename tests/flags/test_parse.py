from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Meta

from windvane._base.errors import Error
from windvane._base.version import version
from windvane._flags.common import Common
from windvane._flags.flag import Flag
from windvane._flags.parse import Help, parse
from windvane._model.base import Model

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def pair(text):
    left, right = text.split("=") if "=" in text else (None, None)
    if left is None:
        raise ValueError(f"{text} is not NAME=VALUE")
    return {left: right}


class Options(Model):
    name: Annotated[str, Flag("cluster-name", "cluster", env=("A_NAME", "NAME"), help="goes into tags")] = "default"
    page_limit: Annotated[int, Meta(ge=5, le=1000)] = 100
    ratio: float = 0.5
    dry: Annotated[bool, Flag("dry-run", "d")] = False
    health: Annotated[bool, Flag("health", "H", env="HEALTH")] = True
    period: Annotated[timedelta, Flag(env="PERIOD"), Meta(le=3600)] = timedelta(seconds=150)
    file: Path | None = None
    mode: Literal["mint", "manual"] | None = None
    ports: Annotated[tuple[Annotated[int, Meta(gt=0)], ...], Flag("port", env="PORTS")] = ()
    workers: Annotated[int, Flag("workers", "w"), Meta(ge=1)] | None = None
    gate: Annotated[dict[str, str] | None, Flag(parse=pair)] = None
    pin: Annotated[int, Flag("pin", env="PIN", secret=True)] = 8642
    login: Annotated[dict[str, str] | None, Flag(parse=pair, secret=True)] = None

    def __post_init__(self):
        if self.mode == "manual" and self.file is None:
            raise Error("--mode=manual needs --file")
        if self.ratio > 1:
            raise ValueError("--ratio is over 1")


def read(*argv, options=Options, dialect="go", **env):
    return parse(options, argv, env, dialect=dialect, program="windvane run example")


def refusal(*argv, **keywords):
    with pytest.raises(Error) as raised:
        read(*argv, **keywords)
    return str(raised.value)


def printed(*argv, **keywords):
    with pytest.raises(Help) as raised:
        read(*argv, **keywords)
    return raised.value.text


def test_nothing_given_leaves_every_default():
    assert read() == (Options(), Common())
    assert read(options=None) == (None, Common())


def test_each_type_is_converted():
    line = "--page-limit 7 --ratio=.25 --dry-run --health=F --file a/b --mode mint --port 1,,2 --port=3 --gate a=b"
    assert read(*line.split(), PERIOD="1m")[0] == Options(
        page_limit=7,
        ratio=0.25,
        dry=True,
        health=False,
        period=timedelta(minutes=1),
        file=Path("a/b"),
        mode="mint",
        ports=(1, 2, 3),
        gate={"a": "b"},
    )


@pytest.mark.parametrize("line", ["--cluster-name=a=b", "--cluster-name a=b", "-cluster a=b", "-cluster=a=b --"])
def test_go_syntax_takes_one_dash_or_two(line):
    assert read(*line.split())[0].name == "a=b"


@pytest.mark.parametrize(
    "line", ["-d -w 3", "-d -w=3", "-d -w3", "-dw3", "-dHw 3", "--dry-run --workers 3", "--d --w=3"]
)
def test_pflag_syntax_has_shorthands(line):
    assert read(*line.split(), dialect="pflag")[0] == Options(dry=True, workers=3)


def test_pflag_syntax_needs_two_dashes_for_a_long_name():
    assert refusal("-dry-run", dialect="pflag") == "unknown flag -dry-run: did you mean --dry-run?"


def test_a_value_may_start_with_a_dash():
    assert read("--cluster", "--help")[0].name == "--help"
    assert read("--webhook-port", "-1")[1].webhook_port == -1


def test_the_last_flag_beats_the_first_variable_which_beats_the_next():
    assert read("--cluster=a", "--cluster-name=b", A_NAME="c", NAME="d")[0].name == "b"
    assert read(A_NAME="c", NAME="d")[0].name == "c"
    assert read("--port=1", PORTS="2")[0].ports == (1,)


def test_empty_means_unset():
    assert read("--cluster=", A_NAME="", NAME="d")[0].name == "d"
    assert read("--page-limit=", "--health=", "--file", "", "--kubeconfig=", PERIOD="") == (Options(), Common())


@pytest.mark.parametrize(
    ("line", "env", "message"),
    [
        ("--page-limit=ten", {}, 'invalid value "ten" for --page-limit: expected a whole number'),
        ("--page-limit=4", {}, 'invalid value "4" for --page-limit: must be at least 5'),
        ("-w 0", {}, 'invalid value "0" for -w: must be at least 1'),
        ("--port=1,0", {}, 'invalid value "1,0" for --port: must be more than 0'),
        ("--mode=auto", {}, 'invalid value "auto" for --mode: expected one of mint, manual'),
        ("--gate=a", {}, 'invalid value "a" for --gate: a is not NAME=VALUE'),
        ("", {"PERIOD": "2h"}, 'invalid value "2h" for PERIOD: must be at most 3600s'),
        ("", {"HEALTH": "yes"}, 'invalid value "yes" for HEALTH: expected true or false'),
        ("--page-lim=5", {}, "unknown flag --page-lim: did you mean --page-limit?"),
        ("--period=1s", {}, "unknown flag --period: --help lists the flags"),
        ("--file", {}, "--file needs a value"),
        ("extra", {}, 'unexpected argument "extra": --help lists the flags'),
        ("-- --dry-run", {}, 'unexpected argument "--dry-run": --help lists the flags'),
        ("--health false", {}, 'unexpected argument "false": a switch takes its value as in --health=false'),
        ("--mode=manual", {}, "--mode=manual needs --file"),
        ("--ratio=2", {}, "--ratio is over 1"),
        ("-v=high", {}, 'invalid value "high" for -v: expected a whole number'),
        ("--kube-api-qps=-1", {}, 'invalid value "-1" for --kube-api-qps: must be at least 0'),
    ],
)
def test_a_mistake_is_one_line_that_names_it(line, env, message):
    assert refusal(*line.split(), **env) == message


@pytest.mark.parametrize(
    ("line", "env"),
    [
        ("--pin=hunter2", {}),
        ("", {"PIN": "hunter2"}),
        ("--login hunter2", {}),
        ("--pin= hunter2", {}),
        ("--pn=hunter2", {}),
    ],
)
def test_a_secret_is_never_quoted(line, env):
    assert "hunter2" not in refusal(*line.split(), **env)


def test_a_password_in_a_url_is_not_quoted_by_an_author_s_parser_either():
    assert "hunter2" not in refusal("--gate", "https://me:hunter2@host")


def test_a_field_without_a_default_is_required():
    class Needy(Model):
        cluster_name: str
        endpoints: Annotated[tuple[str, ...], Flag(env=("CALICO_ENDPOINTS", "ENDPOINTS"))]

    assert refusal("--cluster-name=", options=Needy) == "--cluster-name is required"
    assert refusal("--cluster-name=a", options=Needy) == "CALICO_ENDPOINTS or ENDPOINTS is required"
    assert read("--cluster-name=a", options=Needy, ENDPOINTS=" x , y")[0].endpoints == ("x", "y")
    assert "(required)" in printed("-h", options=Needy)


def test_common_flags_are_read():
    line = """--kubeconfig k --context c --kube-api-qps 2.5 --kube-api-burst 4 --leader-elect=false
        --leader-elect-resource-namespace ns --leader-elect-resource-name n
        --leader-elect-resource-lock configmapsleases
        --leader-elect-lease-duration 1m --leader-elect-renew-deadline 20s --leader-elect-retry-period 500ms
        --metrics-bind-address 0 --health-probe-bind-address :1 --debug-bind-address [::1]:2 --webhook-port 3
        --cert-dir d --log-level WARN --log-format json --shutdown-grace 0"""
    assert read(*line.split())[1] == Common(
        kubeconfig=Path("k"),
        context="c",
        qps=2.5,
        burst=4,
        leader_elect=False,
        lock_namespace="ns",
        lock_name="n",
        lock="configmapsleases",
        lease_duration=60,
        renew_deadline=20,
        retry_period=0.5,
        metrics="0",
        probes=":1",
        debug="[::1]:2",
        webhook_port=3,
        cert_dir=Path("d"),
        log_level="warning",
        log_format="json",
        shutdown_grace=0,
    )


@pytest.mark.parametrize("dialect", ["go", "pflag"])
def test_klog_flags_are_accepted_and_v_sets_the_level(dialect):
    line = """--logtostderr=false --alsologtostderr --log_dir=/x --log_file_max_size 100 --log-flush-frequency=5s
        --vmodule=a=1 --stderrthreshold ERROR --log_backtrace_at=a.go:1 --skip-headers --v=2"""
    assert read(*line.split(), dialect=dialect) == (Options(), Common())
    assert read("-v", "4", dialect=dialect)[1].log_level == "debug"
    assert read("-v=9", "--log-level=error", dialect=dialect)[1].log_level == "error"


def test_an_operator_s_flag_hides_the_built_in_one():
    class Own(Model):
        log_level: str = "info"
        log_file: str = ""
        elect: Annotated[bool, Flag("enable-leader-election", "leader-elect")] = False

    options, common = read("--log-level=chatty", "--log-file=stdout", "--leader-elect", "-v=9", options=Own)
    assert (options, common) == (Own(log_level="chatty", log_file="stdout", elect=True), Common())
    assert printed("--help", options=Own).count("--log-level") == 1


def test_a_version_flag_answers_before_any_configuration_is_read():
    class Versioned(Model):
        short: Annotated[bool, Flag("v", version=True)] = False
        long: Annotated[bool, Flag("version", version="example 2.0")] = False
        period: Annotated[timedelta, Flag(env="PERIOD")]

    assert printed("--kube-api-qps=x", "-v", options=Versioned, PERIOD="bad") == f"windvane {version()}"
    assert printed("--version", options=Versioned) == "example 2.0"
    assert read("-v=false", options=Versioned, PERIOD="0")[0].short is False


def test_help_lists_flags_variables_and_defaults_but_no_secret():
    text = " ".join(printed("--help", PERIOD="bad").split())
    assert text.startswith("Usage: windvane run example [flags]")
    assert "--cluster-name, --cluster TEXT goes into tags (default default; env A_NAME or NAME)" in text
    assert "Environment: PERIOD=DURATION (default 2m30s)" in text
    assert "--mode mint|manual" in text
    assert "--leader-elect-lease-duration DURATION" in text
    assert "8642" not in text


def test_an_unusable_declaration_is_named():
    class Odd(Model):
        either: int | str = 0

    class Twice(Model):
        a: str = ""
        b: Annotated[str, Flag("a")] = ""

    assert refusal(options=Odd).startswith("Odd.either: a flag cannot be read as")
    assert refusal(options=Twice) == "Twice declares the flag -a twice"


NAMES = ["cluster", "page-limit", "ratio", "d", "w", "dHw", "port", "mode", "gate", "pin", "v", "h", "kubeconfig", ""]
WORDS = st.text() | st.builds(
    "{}{}{}".format, st.sampled_from(["-", "--", "---"]), st.sampled_from(NAMES), st.sampled_from(["", "="]) | st.text()
)


@quick
@given(
    st.lists(WORDS | WORDS.map("--gate={}".format), max_size=5),
    st.dictionaries(st.sampled_from(["PERIOD", "PORTS", "HEALTH", "PIN"]), st.text()),
    st.sampled_from(["go", "pflag"]),
)
def test_any_command_line_gives_options_or_help_or_one_line(argv, env, dialect):
    try:
        assert isinstance(read(*argv, dialect=dialect, **env)[0], Options)
    except Help as asked:
        assert asked.text.startswith("Usage:")
    except Error as error:
        assert str(error).isprintable()


@quick
@given(st.text(min_size=1), st.sampled_from(["go", "pflag"]))
def test_any_text_reaches_a_text_field_unchanged(text, dialect):
    for argv in (["--cluster", text], [f"--cluster={text}"]):
        assert read(*argv, dialect=dialect)[0].name == text
