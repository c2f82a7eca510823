import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from tests.support.commands import command, environment
from windvane._cli.main import main


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new") / "My Guest_Book"
    assert command("new", folder).returncode == 0
    return folder


def python(*argv, cwd, **env):
    done = subprocess.run([sys.executable, *argv], cwd=cwd, env=environment(**env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_new_project_passes_its_test_with_the_windvane_that_it_carries(project, tmp_path):
    (wheel,) = (project / "vendor").iterdir()
    assert f'"./vendor/{wheel.name}[' in (project / "Dockerfile").read_text()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    path = {"PYTHONPATH": str(tmp_path)}
    assert str(tmp_path) in python("-c", "import windvane; print(windvane.__file__)", cwd=project, **path)
    assert "2 passed" in python("-m", "pytest", "-W", "error", cwd=project, **path)


async def test_its_manifests_are_accepted_and_name_it_after_its_folder(project, plane):
    documents = list(yaml.safe_load_all(command("manifests", "controller.py", cwd=project).stdout))
    applied = await plane.apply(documents, strict=True, dry_run=True)
    assert [each["metadata"]["name"] for each in applied if each["kind"] == "Deployment"] == ["my-guest-book"]
    assert not [file for file in project.iterdir() if file.is_file() and "@NAME@" in file.read_text()]


@pytest.mark.slow
def test_its_chart_passes_the_check_in_its_workflow_until_the_operator_changes(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    steps = yaml.safe_load((copy / ".github/workflows/test.yml").read_text())["jobs"]["test"]["steps"]
    [check] = (step["run"].split()[1:] for step in steps if "--check" in step.get("run", ""))
    assert command(*check, cwd=copy).returncode == 0
    (copy / "controller.py").write_text((copy / "controller.py").read_text().replace('"apply"', '"apply", "delete"'))
    assert "stale in templates/rbac.yaml" in command(*check, cwd=copy).stderr


@pytest.mark.parametrize("obstacle", ["file", "dangling link", "file for a folder"])
def test_nothing_is_written_when_something_is_in_the_way(tmp_path, capsys, obstacle):
    name = "vendor" if obstacle == "file for a folder" else "README.md"
    if obstacle == "dangling link":
        (tmp_path / name).symlink_to(tmp_path / "elsewhere")
    else:
        (tmp_path / name).write_text("mine")
    assert main(["new", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line and os.listdir(tmp_path) == [name]  # noqa: PTH208
    assert obstacle == "dangling link" or (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(("folder", "name"), [("2048", "operator-2048"), ("日本", "operator"), ("a" * 99, "a" * 50)])
def test_any_folder_gives_a_valid_name_and_keeps_its_other_files(tmp_path, monkeypatch, folder, name):
    (tmp_path / folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / folder)
    assert main(["new", "."]) == 0
    assert f'wv.Operator("{name}"' in (tmp_path / folder / "controller.py").read_text()
    assert (tmp_path / folder / ".git").is_dir()
