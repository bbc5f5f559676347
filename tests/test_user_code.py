import pickle
import shutil

import pytest

from pulsecheck_core.errors import InputError
from pulsecheck_core.storage.user_code import UserCode

FILES = {
    "main.py": "import json\nimport tools.scale\nfrom plain import offsets\n"
    "def compute():\n    from late import EXTRA\n    return tools.scale.FACTOR * offsets.OFFSET + EXTRA\n",
    "tools/__init__.py": "",
    "tools/scale.py": "from .base import BASE\nFACTOR = 2 * BASE\n",
    "tools/base.py": "BASE = 5\n",
    "plain/offsets.py": "OFFSET = 3\n",
    "late.py": "EXTRA = 1\n",
    "unused.py": "",
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "project"


def test_code_loads_with_its_local_modules_after_the_files_are_deleted(project):
    sent = pickle.dumps(UserCode.read(project / "main.py"))
    shutil.rmtree(project)
    assert pickle.loads(sent).load().compute() == 31


def test_edit_to_an_imported_module_changes_the_key_and_the_result(project):
    before = UserCode.read(project / "main.py")
    assert before.load().compute() == 31
    (project / "unused.py").write_text("# Edited.\n")
    assert UserCode.read(project / "main.py").key == before.key
    (project / "tools/base.py").write_text("BASE = 6\n")
    after = UserCode.read(project / "main.py")
    assert after.key != before.key
    assert (before.load().compute(), after.load().compute()) == (31, 37)


def test_module_on_sys_path_is_in_the_key(project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (tmp_path / "outer.py").write_text("from late import EXTRA\n")
    before = UserCode.read(tmp_path / "outer.py")
    (project / "late.py").write_text("EXTRA = 2\n")
    after = UserCode.read(tmp_path / "outer.py")
    assert after.key != before.key
    assert (before.load().EXTRA, after.load().EXTRA) == (1, 2)


def test_error_in_an_imported_module_names_its_file_and_line(project):
    (project / "tools/base.py").write_text("\nBASE = missing\n")
    with pytest.raises(InputError, match=r'(?s)main.py cannot be loaded.*base.py", line 2.*NameError') as raised:
        UserCode.read(project / "main.py").load()
    assert "user_code.py" not in str(raised.value)
