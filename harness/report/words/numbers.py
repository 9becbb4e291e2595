"""How measured numbers are written."""


def number(value: float) -> str:
    """To three significant digits or so, and never in scientific notation."""
    size = abs(value)
    if size == 0:
        return "0"
    return f"{value:,.{0 if size >= 99.95 else 1 if size >= 9.995 else 2}f}"


def duration(ms: float) -> str:
    if ms >= 999.5:
        return f"{number(ms / 1000)} s"
    return f"{ms:.1f} ms" if 1 <= ms < 99.95 else f"{number(ms)} ms"


def brief(ms: float) -> str:
    """A duration that was chosen, not measured, and so has no trailing zeros."""
    return f"{ms / 1000:,.6g} s" if ms >= 1000 else f"{ms:.6g} ms"


def percent(fraction: float) -> str:
    """Never rounded to 0% or 100% unless it is."""
    for digits in range(1, 5):
        text = f"{fraction * 100:.{digits}f}"
        if fraction in (0, 1) or 0 < float(text) < 100:
            break
    return f"{text.removesuffix('.0')}%"
