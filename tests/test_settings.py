import re
from pathlib import Path

from lapsight.settings import Settings


def test_the_docs_list_every_setting_with_its_default():
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    rows = re.findall(r"^\| (`.+?) \| (.+?) \|", page, re.MULTILINE)
    listed = {name.lower(): cell for names, cell in rows for name in re.findall(r"\w+", names)}
    assert set(listed) == set(Settings.model_fields)
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, str | int | float):
            assert listed[name].startswith(f"`{str(field.default).lower()}`"), name
