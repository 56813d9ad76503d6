-- The columns of the table whose oid is $1.
--
-- `layers` unwraps each column's type: a domain to its base type, and an array to its element.
WITH RECURSIVE layers AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier, 0 AS arrays
    FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT attnum,
        CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        greatest(modifier, typtypmod),
        arrays + (typtype <> 'd')::int
    FROM layers JOIN pg_type ON oid = type
    WHERE typtype = 'd' OR (typcategory = 'A' AND typelem <> 0 AND arrays = 0)
), types AS (
    SELECT layers.*, typname, typtype, typcategory, typdelim, typnamespace
    FROM layers JOIN pg_type ON oid = type
    WHERE typtype <> 'd'
)
SELECT attname::text AS name,
    quote_ident(attname) AS quoted,
    format_type(atttypid, atttypmod) AS declared,
    format_type(base.type, base.modifier) AS limited,
    format_type(base.type, -1) AS unlimited,
    base.type <> element.type AS is_array,
    element.typdelim::text AS delimiter,
    element.typname::text AS type_name,
    element.typcategory::text AS category,
    element.modifier,
    element.typtype = 'b' AND element.typnamespace <> 'pg_catalog'::regnamespace AS is_extension,
    coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
        AS is_deterministic,
    -- The zone is UTC if its offset is zero both now and in half a year.
    extract(timezone FROM now()) = 0 AND extract(timezone FROM now() + '6 months') = 0 AS is_utc,
    attgenerated <> '' AS is_generated,
    attidentity::text AS identity,
    coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(own.typdefaultbin, 0)) AS default,
    attnotnull AS is_not_null,
    own.typtype = 'd' OR EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'c' AND a.attnum = ANY (conkey)
    ) AS is_checked
FROM pg_attribute a
JOIN pg_type own ON own.oid = atttypid
JOIN types base ON base.attnum = a.attnum AND base.arrays = 0
JOIN (SELECT DISTINCT ON (attnum) * FROM types ORDER BY attnum, arrays DESC) element
    ON element.attnum = a.attnum
LEFT JOIN pg_attrdef ON adrelid = $1 AND adnum = a.attnum
WHERE attrelid = $1
ORDER BY a.attnum
