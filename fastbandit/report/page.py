"""The report: one HTML page that needs no network and no scripts."""

import os
from collections.abc import Iterator
from html import escape
from pathlib import Path

from fastbandit.atomic import replacing
from fastbandit.evaluation.result import Comparison
from fastbandit.report.advice import advise
from fastbandit.report.canvas import BLUE, FAINT, GREEN, INK, MUTED, RED
from fastbandit.report.catalogue import NO_USERS, captions, draw
from fastbandit.report.study import Study, obstacle

HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ max-width: 66rem; margin: 2rem auto; padding: 0 1.25rem; color: {INK}; background: white;
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }}
header {{ border-left: 5px solid {MUTED}; background: #f6f8fa; padding: .7rem 1.2rem }}
header.better {{ border-color: {GREEN} }}
header.worse {{ border-color: {RED} }}
h1 {{ font-size: 1.6rem; line-height: 1.25; margin: .2rem 0 }}
h2 {{ font-size: 1.15rem; margin: 2rem 0 0 }}
p {{ margin: .4rem 0; color: #52606d }}
header p:last-child {{ color: inherit }}
summary {{ color: {BLUE}; cursor: pointer; margin-top: 1.5rem }}
section, figure {{ margin: 1rem 0 0; overflow-x: auto }}
table {{ border-collapse: collapse; width: 100%; margin: .4rem 0 1rem;
  font-variant-numeric: tabular-nums }}
th, td {{ padding: .15rem .6rem; border-bottom: 1px solid {FAINT}; text-align: right;
  white-space: nowrap }}
th {{ border-color: {MUTED} }}
tr > :first-child, details td {{ text-align: left; white-space: normal; min-width: 9rem }}
svg {{ display: block; width: 100%; min-width: 44rem; height: auto }}
svg text {{ font-family: system-ui, sans-serif !important }}
@media print {{ svg {{ min-width: 0 }} h2, h2 + p {{ break-after: avoid }} }}
</style>"""


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Writes the page, so that a failure leaves any older file as it was."""
    with replacing(Path(path)) as draft:
        draft.write_bytes(render(comparison))


def render(comparison: Comparison, subject: str = "Policies compared on a log") -> bytes:
    advice = advise(comparison)
    parts = [
        HEAD,
        _tag("title", f"{subject}: {advice.headline}"),
        f'<header class="{advice.verdict}">',
        _tag("p", f"fastbandit report · {subject}"),
        _tag("h1", advice.headline),
        _tag("p", advice.grounds),
        f"</header><section>{comparison._repr_html_()}</section>",
    ]
    if reason := obstacle(comparison):
        parts.append(_tag("p", f"There are no figures, since {reason}."))
    else:
        parts += _figures(Study(comparison))
    return "\n".join([*parts, "</html>\n"]).encode(errors="backslashreplace")


def _figures(study: Study) -> Iterator[str]:
    allowed = captions(study)
    yield _tag("p", study.timeline.describe())
    if study.is_thin:
        yield _tag("p", "The log is thin, so much of what moves in the figures is chance.")
    for name, caption in allowed.items():
        yield _tag("h2", caption.title) + _tag("p", caption.text)
        yield f'<figure id="{name}">{draw(study, name)._repr_svg_()}</figure>'
    if "users" not in allowed:
        yield _tag("p", f"One figure is left out, since {NO_USERS}.")
    names = [(label, str(study.survey.arms[code])) for code, label in study.labels.items()]
    names += [(label, str(name)) for name, label in study.titles.items()]
    rows = [f"<tr>{_tag('td', label)}{_tag('td', name)}" for label, name in names if label != name]
    if rows:
        yield f"<details><summary>Names in full</summary><table>{''.join(rows)}</table></details>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text, quote=False)}</{name}>"
