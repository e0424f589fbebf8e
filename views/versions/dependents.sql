-- The views that $1 names and all views built on them, in an order in which they can be created,
-- each with its query and the statements that restore what DROP VIEW takes.
WITH RECURSIVE tree (oid, depth) AS (
    SELECT name::regclass::oid, 0 FROM unnest($1::text[]) name
    UNION
    SELECT c.oid, depth + 1
    FROM tree
    JOIN pg_depend d ON (d.classid, d.refclassid, d.refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, tree.oid)
    JOIN pg_rewrite r ON r.oid = d.objid AND r.rulename = '_RETURN'
    JOIN pg_class c ON c.oid = r.ev_class AND c.relkind = 'v' AND c.oid <> tree.oid
    WHERE depth < 100
), found AS (
    SELECT c.*, max_depth, '"' || replace(nspname, '"', '""') || '"."' || replace(relname, '"', '""') || '"' AS name
    FROM (SELECT oid, max(depth) AS max_depth FROM tree GROUP BY oid) t
    JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
)
SELECT name, pg_get_viewdef(v.oid), format('ALTER VIEW %s OWNER TO %s', name, relowner::regrole),
       CASE WHEN reloptions IS NULL THEN '' ELSE format('WITH (%s)', array_to_string(reloptions, ', ')) END,
       ARRAY(
           SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, name,
                         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
           FROM (SELECT '', relacl UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = v.oid) a (columns, acl), aclexplode(acl)
           UNION ALL
           SELECT format('COMMENT ON %s IS %L', coalesce('COLUMN ' || name || '.' || quote_ident(attname), 'VIEW ' || name), description)
           FROM pg_description LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid)
           WHERE (classoid, objoid) = ('pg_class'::regclass, v.oid)
           UNION ALL
           SELECT format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname, pg_get_expr(adbin, adrelid))
           FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = v.oid
           UNION ALL
           SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = v.oid
           UNION ALL
           SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = v.oid AND rulename <> '_RETURN'
       )
FROM found v ORDER BY max_depth, name
