"""The console of every command that prints with colour or tables."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from harness.commands.output import as_text


class Terminal(Console):
    """It takes no text for markup, and passes on none for the terminal to obey."""

    def __init__(self, **options: Any) -> None:
        super().__init__(highlight=False, markup=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        """Spelt out before it is measured, so that a table leaves room for it."""
        return super().render_str(as_text(text), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(as_text(segment.text), segment.style)
