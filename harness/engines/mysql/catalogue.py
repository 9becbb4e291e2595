"""How MySQL is asked about a store's schema."""

from harness.engines.catalogue import WHERE_READ, Catalogue

CATALOGUE = Catalogue(
    tables="""
        SELECT table_name, concat('`', replace(table_name, '`', '``'), '`') FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE'""",
    columns="""
        SELECT table_name, column_name FROM information_schema.columns
        JOIN information_schema.tables USING (table_schema, table_name)
        WHERE table_schema = database() AND table_type = 'BASE TABLE'""",
    checksum="CHECKSUM TABLE {}",
    unsafe_tables="""
        SELECT table_name, concat('`', replace(table_name, '`', '``'), '`'), engine
        FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE' AND engine <> 'InnoDB' ORDER BY 1""",
    flaws={
        "": (
            "has ENGINE={}, so a rollback does not undo its writes, and a crash can lose them",
            "ALTER TABLE {} ENGINE=InnoDB;",
        )
    },
    code=(
        """SELECT routine_name, 'NAMED', routine_definition, concat('routine ', routine_name)
        FROM information_schema.routines WHERE routine_schema = database()""",
        """SELECT event_object_table, event_manipulation, action_statement, concat('trigger ', trigger_name)
        FROM information_schema.triggers WHERE trigger_schema = database()""",
        """SELECT table_name, 'NAMED', view_definition, concat('view ', table_name)
        FROM information_schema.views WHERE table_schema = database()""",
    ),
    passes_writes="""
        SELECT view_name, table_name FROM information_schema.view_table_usage
        WHERE view_schema = database()""",
    keyless_tables="""
        SELECT table_name, concat('`', replace(table_name, '`', '``'), '`') FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE' AND table_name NOT IN (
            SELECT table_name FROM information_schema.statistics
            WHERE table_schema = database() AND non_unique = 0
            GROUP BY table_name, index_name HAVING max(nullable) = ''
        ) ORDER BY 1""",
    conversions=(
        (
            "(error 1406)",
            r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            "write UUID_TO_BIN(:{0}) in place of :{0}",
        ),
        ("Invalid JSON text", r"\{.*\}", WHERE_READ + "to_jsonb({0}) AS {0}"),
        ("value: '{1}'", "-?infinity", WHERE_READ + "CASE WHEN isfinite({0}) THEN {0} END AS {0}"),
        (
            "time value: '{1}'",
            r".*\d (year|mon|day).*",
            WHERE_READ + "extract(epoch FROM {0}) AS {0}, and write SEC_TO_TIME(:{0}) here",
        ),
    ),
)
