"""What the commands return."""

import html
import json
from typing import Any


class Result(dict[str, Any]):
    """It reads like the command's JSON, and prints as the command does."""

    def __init__(self, json_text: str, text: str) -> None:
        super().__init__(json.loads(json_text))
        self._text = text.rstrip()

    def __repr__(self) -> str:
        return self._text


class Report(Result):
    """A verdict, with the keys of docs/report.md. In a notebook it shows as the HTML report."""

    def __init__(self, json_text: str, text: str, page: str) -> None:
        super().__init__(json_text, text)
        self._page = page

    def _repr_html_(self) -> str:
        # The frame keeps the page's style and script apart from the notebook's.
        return (
            f'<iframe title="omforge report" sandbox="allow-scripts" srcdoc="{html.escape(self._page)}" '
            'style="width: 100%; height: 40em; border: 0"></iframe>'
        )
