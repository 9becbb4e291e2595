"""Charts that reflow: they are drawn in percent of the width, so their text keeps its size."""
