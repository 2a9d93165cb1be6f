"""The manual stays true to the command, to the files that it shows, and to itself."""

import re
import shlex

import pytest

from corneafed.client.site_file import parse_site_file
from corneafed.common.yaml_file import read_yaml
from tests.deployment.rig import REPOSITORY
from tests.deployment.test_files import parse

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^ *```{language}\n(.*?)```", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_command_parses():
    shown = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = re.findall(r"(?m)^ *(?:docker compose exec \w+ )?corneafed (.*)", shown)
    assert len(lines) > 25
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CORNEAFED_STATE", "state")
        for line in lines:
            parse(shlex.split(line, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_settings_shown_are_accepted(tmp_path):
    pages = [REPOSITORY / "docs" / f"{name}.md" for name in ("exports", "pentacam", "tasks")]
    shown = [block for page in pages for block in blocks(page, "yaml")]
    for task, block in zip(["keratoconus", "keratoconus", "esi"], shown, strict=True):
        (tmp_path / "settings.yaml").write_text(block, "utf-8")
        site = {
            "name": "A",
            "exports": {task: {"export": "."} | read_yaml(tmp_path / "settings.yaml")},
        }
        assert task in parse_site_file(site, source="the manual", beside=tmp_path).exports
