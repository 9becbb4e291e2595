"""How PostgreSQL is asked about a store's schema."""

from harness.engines.catalogue import WHERE_READ, Catalogue

CATALOGUE = Catalogue(
    tables="""
        SELECT CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname, c.oid::regclass::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p')
        AND NOT relispartition AND nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')""",
    columns="""
        SELECT CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname, attname::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 AND NOT attisdropped
        AND nspname <> 'information_schema' AND NOT starts_with(nspname, 'pg_')""",
    checksum="SELECT sum(hashtextextended(ROW(t.*)::text, 0)) FROM {} AS t",
    unsafe_tables="""
        SELECT relname, oid::regclass::text, CASE relkind WHEN 'f' THEN 'foreign' ELSE 'unlogged' END
        FROM pg_class WHERE relkind = 'f' OR relkind = 'r' AND relpersistence = 'u' ORDER BY 2""",
    flaws={
        "unlogged": ("is unlogged, so a crash empties it", "ALTER TABLE {} SET LOGGED;"),
        "foreign": (
            "is a foreign table, so its writes are outside the store's transaction",
            "DROP FOREIGN TABLE {}; and create a plain table in its place,",
        ),
    },
    code=(
        """
    SELECT proname::text, 'NAMED', pg_get_functiondef(p.oid), 'function ' || p.oid::regproc
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND prokind IN ('f', 'p') AND lanname NOT IN ('c', 'internal')
    UNION ALL
    SELECT relname, concat_ws(' ', CASE WHEN tgtype & 4 > 0 THEN 'INSERT' END,
            CASE WHEN tgtype & 40 > 0 THEN 'DELETE' END, CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END),
        tgfoid::regproc::text, format('trigger %I on %I', tgname, relname)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
    UNION ALL
    SELECT relname, (ARRAY['NAMED', 'UPDATE', 'INSERT', 'DELETE'])[ev_type::text::int],
        substring(pg_get_ruledef(r.oid) FROM ' DO (.*)'), format('rule %I on %I', rulename, relname)
    FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE r.oid >= 16384 AND relkind <> 'm'
    UNION ALL
    SELECT relname, 'INSERT', pg_get_expr(adbin, adrelid), format('a default of %I', relname)
    FROM pg_attrdef JOIN pg_class c ON c.oid = adrelid""",
        """
    SELECT relname, CASE WHEN confdeltype IN ('c', 'n', 'd') THEN 'DELETE ' ELSE '' END
        || CASE WHEN confupdtype IN ('c', 'n', 'd') THEN 'UPDATE' ELSE '' END,
        format('DELETE FROM %1$s; UPDATE %1$s SET ', conrelid::regclass), format('foreign key %I', conname)
    FROM pg_constraint JOIN pg_class c ON c.oid = confrelid""",
    ),
    passes_writes="""
        SELECT a.relname, b.relname FROM (
            SELECT inhparent, inhrelid FROM pg_inherits
            UNION SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
                WHERE classid = 'pg_rewrite'::regclass AND ev_type = '1' AND r.oid >= 16384
        ) pair (one, other) JOIN pg_class a ON a.oid = one JOIN pg_class b ON b.oid = other""",
    bypassed_policies="""
    SELECT relname, oid::regclass::text FROM pg_class
    WHERE relrowsecurity AND NOT row_security_active(oid) ORDER BY 2""",
    conversions=(
        ("out of range", r"\d{4}-(00-\d\d|\d\d-00).*", WHERE_READ + "NULLIF({0}, 0) AS {0}"),
        ('malformed array literal: "{1}"', r"[^{].*", "write string_to_array(:{0}, ',') in place of :{0}"),
        ("anonymous composite", r"\(.*\)", "write :{0}::TYPE, with the name of its composite type"),
    ),
)
