"""Where the book's sources are published, if anything says so."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from ebmlib._util.paths import IS_BUNDLED, ROOT, git

_HOSTS_OF_THE_THEME = ("github.com", "gitlab.com", "bitbucket.org")


def web_address(remote: str) -> str:
    """Without any user name or token. Empty for a remote that is no page on the web."""
    found = re.fullmatch(
        r"(?:(?:https|ssh|git)://(?:[^/]*@)?|[\w.-]+@)"
        r"((?:[\w-]+\.)+[a-z]+)[:/]((?!\d+/)[\w.-]+(?:/[\w.-]+)+)/?",
        remote,
    )
    return f"https://{found[1]}/{found[2].removesuffix('.git')}" if found else ""


def find() -> tuple[str, str]:
    """The address and branch, from the workflow or the Git remote. An installed copy has none."""
    if IS_BUNDLED:
        return "", ""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        branch = os.environ.get("GITHUB_BASE_REF") or os.environ.get("GITHUB_REF_NAME")
        return web_address(f"{server}/{name}"), branch or "main"
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        return "", "main"
    remote, branch = git("remote", "get-url", "origin"), git("branch", "--show-current")
    return web_address(remote), branch or "main"


def add_to(config: dict[str, Any], notebooks: list[Path], address: str, branch: str) -> None:
    """Put the address in the book's configuration, and in each notebook's cell for Colab."""
    config["sphinx"]["config"]["repository_address"] = address
    config["repository"] = {"url": address, "branch": branch}
    options: dict[str, Any] = {
        "use_repository_button": True,
        "repository_url": address,
        "repository_branch": branch,
    }
    if address.startswith("https://github.com/"):  # Colab opens no other host
        options["launch_buttons"] = {
            "colab_url": "https://colab.research.google.com",
            "binderhub_url": "https://mybinder.org",
            "notebook_interface": "jupyterlab",
        }
    if address.split("/")[2] in _HOSTS_OF_THE_THEME:
        config["sphinx"]["config"]["html_theme_options"] |= options
    for path in notebooks:
        text = re.sub(
            r'REPOSITORY = \\"[^"]*\\"',
            rf'REPOSITORY = \\"{address}\\"',
            path.read_text(encoding="utf-8"),
        )
        path.write_text(text, encoding="utf-8")
