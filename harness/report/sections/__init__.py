"""The evidence under the first screen: a file for each question. A section with no data is left out."""
