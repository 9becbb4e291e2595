"""Charts that reflow: across the page they are drawn in percent, so their text keeps its size at any width."""
