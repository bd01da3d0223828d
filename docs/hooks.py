"""MkDocs hooks that add to the site what `docs/` does not hold.

They write the reference of the commands from the Typer application, and bring in the files of the
repository that pages link to, so that one link works both in a clone and on the site.
"""

import html
import os
import re
from pathlib import Path

import typer
from markdown import Extension
from markdown.inlinepatterns import SimpleTextInlineProcessor
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

from modulon.cli import _application

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
OUTSIDE_DOCS = ["CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "examples/*.*"]
COMMANDS_MARKER = re.compile(r"^In the site that .*\n\n<!-- commands -->$", re.MULTILINE)
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=[)#])")


class PlainMathematics(Extension):
    """Keep Markdown from reading P[0][1] as a link, or the text between two 2**n as bold."""

    def extendMarkdown(self, md):
        pattern = r"((?<=\w)(?:\[\w+\]){2,}|(?<=[\w)])\*\*(?=[\w(]))"
        # The priority is below that of code spans, 190, and above that of references, 170.
        md.inlinePatterns.register(SimpleTextInlineProcessor(pattern), "mathematics", 175)


@event_priority(50)  # before mkdocstrings copies the list of extensions
def on_config(config):
    config.markdown_extensions.append(PlainMathematics())


def on_files(files, config):
    for pattern in OUTSIDE_DOCS:
        for path in ROOT.glob(pattern):
            files.append(File.generated(config, place_on_site(path), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    source = Path(page.file.abs_src_path).resolve()

    def link_on_site(match):
        target = (source.parent / match[0]).resolve()
        if not target.is_file():  # MkDocs reports it, unless it is code that looks like a link
            return match[0]
        return os.path.relpath(place_on_site(target), Path(place_on_site(source)).parent)

    markdown = RELATIVE_LINK.sub(link_on_site, markdown)
    return COMMANDS_MARKER.sub(lambda _: describe_commands(), markdown)


def place_on_site(path):
    if path == ROOT / "README.md":  # the site has a front page of its own
        return "index.md"
    return path.relative_to(DOCS if path.is_relative_to(DOCS) else ROOT).as_posix()


def describe_commands():
    program = typer.main.get_command(_application())
    commands = {f"modulon {name}": command for name, command in program.commands.items()}
    return "\n\n".join(
        describe_command(name, command)
        for name, command in {"modulon": program, **commands}.items()
    )


def describe_command(name, command):
    context = command.context_class(command)
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    records = [parameter.get_help_record(context) for parameter in command.params]
    rows = [f"| {code(flags)} | {prose(text)} |" for flags, text in filter(None, records)]
    table = "\n".join(["| Argument or option | Meaning |", "| --- | --- |", *rows])
    return f"### {name}\n\n{prose(command.help)}\n\n```text\n{usage}\n```\n\n{table}"


def code(text):
    return f"<code>{prose(text)}</code>"


def prose(text):
    """Escape what Markdown would take for a tag, a link or the end of a table's cell."""
    return re.sub(r"[|\[\]]", r"\\\g<0>", html.escape(text, quote=False))
