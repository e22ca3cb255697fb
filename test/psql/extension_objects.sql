-- Describes the extension's objects, one fact a line and without OIDs, so that two databases can be compared.
SET search_path = pg_catalog;

WITH extension AS (
    SELECT * FROM pg_extension WHERE extname = 'pipeline_ext'
), member AS (
    SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
    FROM pg_depend
    WHERE deptype = 'e' AND refclassid = 'pg_extension'::regclass AND refobjid = (SELECT oid FROM extension)
), relation AS (
    SELECT name, c.* FROM member JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
    UNION ALL
    SELECT name, c.* FROM member JOIN pg_type t ON classid = t.tableoid AND objid = t.oid JOIN pg_class c ON c.oid = typrelid
    WHERE relkind = 'c'
), fact (name, kind, detail) AS (
    SELECT 'extension', 'version', extversion FROM extension
    UNION ALL
    SELECT relation::regclass::text, 'dumped', condition FROM extension, unnest(extconfig, extcondition) AS c (relation, condition)
    UNION ALL
    SELECT name, 'member', '' FROM member
    UNION ALL
    SELECT name, 'comment', (objsubid, description)::text FROM member JOIN pg_description ON (classoid, objoid) = (classid, objid)
    UNION ALL
    SELECT name, 'initial grants', (objsubid, initprivs)::text FROM member JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
    UNION ALL
    SELECT name, 'relation', (relkind, relpersistence, relowner::regrole, relacl, reloptions, relrowsecurity, relreplident,
                              pg_get_viewdef(oid))::text
    FROM relation
    UNION ALL
    SELECT name, 'column', (attnum, attname, format_type(atttypid, atttypmod), attnotnull, attcollation::regcollation, attacl,
                            pg_get_expr(adbin, adrelid))::text
    FROM relation r
    JOIN pg_attribute ON attrelid = r.oid AND attnum > 0
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL
    SELECT name, 'index', pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = oid
    UNION ALL
    SELECT name, 'constraint', (conname, pg_get_constraintdef(c.oid))::text FROM relation r JOIN pg_constraint c ON conrelid = r.oid
    UNION ALL
    SELECT name, 'trigger', (tgenabled, pg_get_triggerdef(t.oid))::text FROM relation r JOIN pg_trigger t ON tgrelid = r.oid
    WHERE NOT tgisinternal
    UNION ALL
    SELECT name, 'policy', (polname, polcmd, polroles::regrole[], pg_get_expr(polqual, polrelid))::text
    FROM relation r JOIN pg_policy ON polrelid = r.oid
    UNION ALL
    SELECT name, 'sequence', (seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text
    FROM relation JOIN pg_sequence ON seqrelid = oid
    UNION ALL
    SELECT name, 'routine', (proowner::regrole, proacl, CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END)::text
    FROM member JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
    UNION ALL
    SELECT name, 'aggregate', (aggtransfn, aggcombinefn, aggfinalfn, aggtranstype::regtype, agginitval)::text
    FROM member JOIN pg_aggregate ON classid = 'pg_proc'::regclass AND objid = aggfnoid
    UNION ALL
    SELECT name, 'schema', (nspowner::regrole, nspacl)::text FROM member JOIN pg_namespace n ON classid = n.tableoid AND objid = n.oid
    UNION ALL
    SELECT name, 'event trigger', (evtevent, evtfoid::regproc, evtenabled, evttags)::text
    FROM member JOIN pg_event_trigger e ON classid = e.tableoid AND objid = e.oid
    UNION ALL
    SELECT name, 'wrapper', (fdwvalidator::regproc, fdwacl)::text
    FROM member JOIN pg_foreign_data_wrapper w ON classid = w.tableoid AND objid = w.oid
)
SELECT format('%s: %s %s', name, kind, translate(detail, E'\n', ' ')) FROM fact ORDER BY 1;
