"""Whether each operation of one trial took effect whole or not at all, and the verdict."""
