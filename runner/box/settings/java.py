"""Maven's mirrors and repositories, and the trust store that the user's Java is told to use."""

import os
import re
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from runner.box.java_store import certificates_in
from runner.box.settings.base import Settings, read_text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OPTIONS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "GRADLE_OPTS", "MAVEN_OPTS")
_STORE_OPTION = r"""-Djavax\.net\.ssl\.trustStore(Password)?=(?:"([^"]*)"|'([^']*)'|([^\s"']*))"""
# Maven's own settings.xml has examples in comments, and this mirror, which is there to block plain http.
_SAYS_NOTHING = r"(?s)<!--.*?-->|<url>http://0\.0\.0\.0/</url>"
_REPOSITORIES = {"repositories": "repository", "pluginRepositories": "pluginRepository"}


def maven(settings: Settings) -> None:
    settings.mirror_variable("MVNW_REPOURL")
    program = shutil.which("mvn", path=settings.environ.get("PATH", os.defpath))
    installation = os.path.dirname(os.path.dirname(os.path.realpath(program))) if program else ""
    system = [os.path.join(installation, conf, "settings.xml") for conf in ("conf", "libexec/conf")]
    texts = [read_text(path) for path in (settings.in_home(".m2/settings.xml"), *system)]
    if texts := [text for text in texts if text and "<url>" in re.sub(_SAYS_NOTHING, "", text)]:
        settings.files[".m2/settings.xml"] = _merged(settings, texts)


def trust_store(settings: Settings) -> None:
    options = " ".join(
        [*(settings.environ.get(name, "") for name in _OPTIONS), read_text(settings.in_home(".mavenrc"))]
    )
    if "trustStore" not in options:
        return
    given = {key: "".join(value) for key, *value in re.findall(_STORE_OPTION, options)}
    path = re.sub(r"^(~|\$HOME|\$\{HOME\})/", lambda _: settings.in_home(""), given.get("", ""))
    if os.path.isfile(path):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            settings.certificates += certificates_in(file.read(), given.get("Password"))


def _merged(settings: Settings, texts: list[str]) -> str:
    """Return one settings.xml with the mirrors of these, and the repositories of their active profiles."""
    from xml.etree import ElementTree

    roots = []
    for text in texts:
        with suppress(ElementTree.ParseError, ValueError):
            roots.append(ElementTree.fromstring(text.lstrip()))
    kept = ElementTree.Element("settings")
    mirrors = ElementTree.SubElement(kept, "mirrors")
    profile = ElementTree.SubElement(ElementTree.SubElement(kept, "profiles"), "profile")
    ElementTree.SubElement(profile, "id").text = "user"
    ElementTree.SubElement(ElementTree.SubElement(kept, "activeProfiles"), "activeProfile").text = "user"

    for root in roots:
        for mirror in root.iterfind("{*}mirrors/{*}mirror"):
            if _text(mirror, "blocked") != "true":
                _copy(settings, mirror, mirrors, "mirror")
    for plural, singular in _REPOSITORIES.items():
        repositories = ElementTree.SubElement(profile, plural)
        for active in _active_profiles(roots):
            for repository in active.iterfind(f"{{*}}{plural}/{{*}}{singular}"):
                _copy(settings, repository, repositories, singular)
    return ElementTree.tostring(kept, "unicode") if settings.mirrors else ""


def _active_profiles(roots: list["Element"]) -> list["Element"]:
    named = {(each.text or "").strip() for root in roots for each in root.iterfind("{*}activeProfiles/*")}
    profiles = (profile for root in roots for profile in root.iterfind("{*}profiles/{*}profile"))
    return [
        each for each in profiles if _text(each, "id") in named or _text(each, "activation/activeByDefault") == "true"
    ]


def _copy(settings: Settings, source: "Element", parent: "Element", tag: str) -> None:
    from xml.etree.ElementTree import SubElement

    is_known = _text(source, "id") in [_text(other, "id") for other in parent]
    if is_known or not (url := settings.mirror(_text(source, "url"))):
        return
    copy = SubElement(parent, tag)
    SubElement(copy, "url").text = url
    for path in ("id", "mirrorOf", "releases/enabled", "snapshots/enabled"):
        if value := _text(source, path):
            element = copy
            for name in path.split("/"):
                element = SubElement(element, name)
            element.text = value


def _text(element: "Element", path: str) -> str:
    return element.findtext("/".join(f"{{*}}{name}" for name in path.split("/")), "").strip()
