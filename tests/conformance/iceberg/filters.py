"""A table of awkward values, and the filters, written and random, that are tried on it."""

import random

from iceberg.spark import Spark

# Each column's type and the values that it holds beside NULL.
COLUMNS: dict[str, tuple[str, list[str]]] = {
    "i": ("INT", ["0", "1", "2", "-7", "12", "100"]),
    "l": ("BIGINT", ["0", "2", "-1", "9007199254740993", "4000000000"]),
    "f": ("FLOAT", ["0.1F", "1.5F", "-2.5F", "16777216F", "float('NaN')"]),
    "d": ("DOUBLE", ["0D", "-0.0D", "0.1D", "2D", "-3.5D", "double('NaN')", "double('Infinity')"]),
    "m": ("DECIMAL(10,2)", ["0", "0.10", "1.25", "2", "-19.99", "12345678.99"]),
    "s": (
        "STRING",
        ["''", "'abc'", "'ABC'", "' abc '", "'a%c'", "'it\\'s'", "'a\\nc'", "'straße'", "'😀b'", "'a\\\\b'"],
    ),
    "num": ("STRING", ["'1'", "'2'", "' 12 '", "'-7'", "'002'"]),
    "b": ("BOOLEAN", ["true", "false"]),
    "dt": ("DATE", ["DATE '2024-01-31'", "DATE '2024-02-29'", "DATE '1969-12-31'", "DATE '9999-12-31'"]),
    "ts": (
        "TIMESTAMP",
        [
            "TIMESTAMP '2024-01-31 00:00:00'",
            "TIMESTAMP '2024-02-29 23:30:00.000001'",
            "TIMESTAMP '2024-03-10 07:30:00'",
            "TIMESTAMP '2024-11-03 06:30:00'",
            "TIMESTAMP '1969-12-31 23:59:59.5'",
        ],
    ),
    "ntz": ("TIMESTAMP_NTZ", ["TIMESTAMP_NTZ '2024-01-31 00:00:00'", "TIMESTAMP_NTZ '2024-03-10 02:30:00'"]),
    "bin": ("BINARY", ["X''", "X'00'", "X'FF01'"]),
    "State_Code": ("STRING", ["'AL'", "'al'", "''", "'a/b=c%3A é'"]),
    "addr": (
        "STRUCT<City: STRING, geo: STRUCT<lat: DOUBLE>>",
        ["struct('Oslo', struct(59.9D))", "struct('Lima', struct(-12D))", "struct(NULL, NULL)"],
    ),
    "tags": ("ARRAY<STRING>", ["array('x')", "array('y', 'x')", "array('z', NULL)"]),
    "props": ("MAP<STRING, INT>", ["map('k', 1)", "map('j', 2, 'k', NULL)", "map()"]),
}
ROWS = 80

INPUTS = "keys=test.keys, names=test.names"
STEPS = {
    "known": "SELECT DISTINCT k FROM keys WHERE k IS NOT NULL",
    "Joined": "SELECT a.k, n.label FROM keys a LEFT JOIN names AS n ON a.k = n.k",
    "counted": "SELECT k, count(*) AS n, sum(w) AS total, max(x) highest FROM keys GROUP BY k HAVING count(w) > 0",
}

WRITTEN = [
    # Three-valued logic
    "target.i = 2",
    "i <> 2",
    "NOT (i = 2 OR b)",
    "i IN (1, 12, NULL)",
    "i NOT IN (1, NULL) OR id = 3",
    "i NOT IN (0, 100) AND NOT b",
    "NOT (i IN (1, 2) AND i IN (0, 12))",
    "i IS NULL OR s IS NOT NULL AND b IS UNKNOWN",
    "i <=> NULL OR l <=> 2",
    "i IS DISTINCT FROM 2 AND b",
    "(i > 1) IS NOT TRUE AND b IS NOT FALSE",
    "i NOT BETWEEN 0 AND 2 OR i IN (l, NULL)",
    "NULL OR i == l",
    "! b AND i != 0",
    # Floats and decimals
    "d = 0 OR d = f",
    "d = double('NaN')",
    "d > 1 OR isnan(f)",
    "d >= 2",
    "NOT (f < 1.5)",
    "abs(d) IN (0.1, double('NaN')) OR d <=> f",
    "f = 0.1 OR f = 1.5",
    "f = 16777217 OR l = 9007199254740992D",
    "m = 0.1 OR m > 12345678.985",
    "m IN (2, 1.25) OR m = d",
    "l > 9007199254740992.5 OR i < -6.5",
    # Arithmetic
    "i / 8 = 1.5",
    "i DIV 5 = -1 OR i % 5 = 2 AND b",
    "i <> 0 AND 24 / i = 2",
    "i = 0 OR NOT mod(24, i) = 0",
    "m / 3 = 0.416667 OR m * 2 - 1 = 3",
    "-m % 2 = 1.99 OR abs(i + l) = 8",
    "f + 0.1F = 0.2F OR d * 2 = 4e0",
    # Strings
    's = "abc"',
    "s = 'it\\'s' OR s = 'a\\nc' OR s = '\\u0041BC' OR s = 'a\\\\b'",
    "s = 'it''s' OR s > 'z'",
    "s LIKE 'a_c'",
    "s LIKE 'a\\%%' OR s LIKE '_b'",
    "s NOT LIKE 'a%' AND s NOT LIKE '%!%%' ESCAPE '!'",
    "s ILIKE 'Ab_'",
    "s RLIKE '^a.c$' OR regexp_like(num, '^\\\\d{2,}$')",
    "upper(s) = 'STRASSE' OR lower(s) = 'abc'",
    "length(s) = 2 OR trim(s) = 'abc' AND ltrim(s) <> rtrim(s)",
    "trim(LEADING '0' FROM num) = '2'",
    "substring(s, -2) = 'bc' OR substr(s, 0, 1) = '😀' OR substring(s FROM -9 FOR 5) = 'st'",
    "left(s, 2) = 'it' OR right(s, 1) = 'C' OR instr(s, 'e') = 6 OR position('b' IN s) = 3",
    "concat(s, i) IS NULL",
    "s || State_Code = 'abcAL' OR replace(s, 'b', '') = 'ac'",
    "startswith(s, 'a') AND NOT endswith(s, 'b') OR contains(s, '\\'')",
    "bin = X'FF01' OR bin < X'00'",
    # Casts and conditionals
    "num = 2 OR i = '12'",
    "num IN (12, -7) OR m = '1.25'",
    "CAST(m AS INT) = 1 OR CAST(num AS DECIMAL(4,1)) = 12",
    "CAST(m AS STRING) = '0.10' OR string(ts) = '1969-12-31 23:59:59.5' OR string(b) || dt = 'true2024-01-31'",
    "try_cast(s AS INT) IS NULL AND try_cast(l AS INT) IS NULL AND b = 'true'",
    "CAST(m AS DECIMAL(9,1)) = 1.3 OR int(b) + bigint(num) = 3 OR boolean(i) AND float(m) = 0.1F",
    "coalesce(i, l, 5) = 2 OR nvl(s, 'x') = 'x' OR nullif(i, 100) IS NULL AND isnotnull(i)",
    "CASE WHEN b THEN i WHEN isnull(b) THEN m END > 1",
    "CASE i WHEN 1 THEN b ELSE if(l > 0, true, NULL) END",
    # Dates and times
    "ts < TIMESTAMP('2024-02-29 23:30:00.000001')",
    "ts = '2024-01-31' OR ts = '2024-03-10T08:30:00+01:00'",
    "dt > '2024-02' AND dt < DATE '9999-12-31' OR dt = ts",
    "ntz = ts OR ntz > to_timestamp_ntz('2024-03-10 02:00')",
    "year(ts) = 1969 OR month(dt) = 2 OR hour(ntz) = 2 AND minute(ts) = 30",
    "quarter(dt) = 4 AND dayofyear(dt) = 365 OR dayofweek(ts) = 1 OR second(ts) = 59 OR EXTRACT(DAY FROM ts) = 29",
    "to_date(ts) = DATE('1969-12-31') OR date_trunc('month', ts) = to_timestamp('2024-02-01')",
    "ts + INTERVAL 1 MONTH = '2024-02-29' OR ts - INTERVAL '36' HOUR = '2024-03-08 19:30:00'",
    "ts < current_timestamp() - INTERVAL '30 days' AND dt > current_date",
    "date_add(dt, 29) = '2024-02-29' OR datediff(dt, ts) = 29 OR date_sub(dt, i) = dt - 12",
    "add_months(dt, -12) = '2023-02-28' OR dt - INTERVAL 1 WEEK = '1969-12-24'",
    # Partitions and names
    "TARGET.state_code = 'AL'",
    "`State_Code` = 'a/b=c%3A é' OR State_Code = ''",
    "state_code IS NULL",
    "state_code <> 'AL' AND i > 0",
    "state_code NOT IN ('al', '')",
    "upper(state_code) = 'AL' AND i > 0 -- either case",
    "true",
    "1 = 0",
    # Nested fields
    "target.addr.city = 'Oslo'",
    "addr.geo.lat < 0 OR addr IS NULL",
    "addr.CITY IS NULL AND addr IS NOT NULL OR addr.geo.lat IS NULL AND b",
    "tags[0] = 'y' OR NOT array_contains(tags, 'x')",
    "target.props['k'] = 1 OR size(props) = 0",
    # Subqueries
    "EXISTS (SELECT k FROM keys WHERE target.i = k)",
    "NOT EXISTS (SELECT 1 FROM keys WHERE k = i AND w > 1)",
    "b OR EXISTS (SELECT * FROM keys WHERE k < target.i AND w > target.l)",
    "EXISTS (SELECT 1 FROM keys WHERE k <=> i AND b LIMIT 1)",
    "EXISTS (SELECT 1 FROM keys WHERE x = target.d)",
    "EXISTS (SELECT id FROM names WHERE target.id = id)",
    "i IN (SELECT k FROM keys)",
    "i NOT IN (SELECT k FROM keys) OR id = 1",
    "i NOT IN (SELECT k FROM known)",
    "b OR NOT (i IN (SELECT k FROM KNOWN))",
    "i NOT IN (SELECT k FROM keys WHERE false) AND b",
    "5 NOT IN (SELECT k FROM keys) OR id = 1",
    "i NOT IN (SELECT k FROM keys WHERE w = target.l)",
    "(i, l) IN (SELECT k, w FROM keys)",
    "s IN (SELECT label FROM joined WHERE k > 0)",
    "l IN (SELECT total FROM counted WHERE n = 1) OR d IN (SELECT highest FROM counted)",
    "i >= (SELECT max(k) FROM keys) OR i = (SELECT count(DISTINCT w) - 1 FROM keys)",
    "i IN (SELECT k FROM keys EXCEPT SELECT k FROM names) OR l IN (SELECT w FROM keys INTERSECT SELECT k FROM names)",
    "i IN (WITH u AS (SELECT k FROM names UNION SELECT 100) SELECT * FROM u)",
    "i IN (SELECT k FROM keys FULL JOIN names USING (k) WHERE keys.k IS NULL)",
    "i IN (SELECT a.k FROM keys a, (VALUES (1), (12)) v(n) WHERE a.k = n AND a.k NOT IN (SELECT k FROM names))",
    "i IN (SELECT k FROM keys LEFT ANTI JOIN names ON keys.w = names.id UNION ALL SELECT min(id) FROM names)",
    # Conditions that an optimiser must not move
    "id = 3 OR EXISTS (SELECT count(*) FROM keys HAVING 1 = 0)",
    "id = 3 OR EXISTS (SELECT 1 FROM (SELECT count(*) n FROM keys) s WHERE (SELECT count(*) FROM names) > 100)",
    "l IN (SELECT a.w FROM keys a JOIN keys b ON a.w <=> b.w WHERE a.k = b.k)",
]

# In New York, where 02:30 on 10 March 2024 did not exist and 01:30 on 3 November came twice.
IN_A_ZONE = [
    "ts = '2024-03-10 02:30:00' OR dt = to_date(ts)",
    "ntz = ts OR hour(ts) = 18 OR ts > '2024-11-03 01:30:00'",
    "ts - INTERVAL 1 DAY = '2024-03-09 03:30:00' OR date_trunc('day', ts) = '1969-12-31'",
]


def create_inputs(spark: Spark) -> None:
    spark.create("keys", "k INT, w BIGINT, x DOUBLE")
    spark.sql(
        "INSERT INTO keys VALUES (1, 2, -0.0D), (1, 0, 2D), (12, 2, double('NaN')), (NULL, -1, NULL), (-7, NULL, 1D)"
    )
    spark.create("names", "k INT, label STRING, id INT")
    spark.sql("INSERT INTO names VALUES (1, 'abc', 2), (2, 'ABC', 5), (-7, '', 70)")
    for name, query in STEPS.items():
        spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW {name} AS {query}")


def create_table(spark: Spark, name: str, properties: dict[str, str]) -> None:
    choose = random.Random(1).choice
    columns = ", ".join(f"{column} {kind}" for column, (kind, _) in COLUMNS.items())
    spark.create(name, f"id INT, {columns}", "State_Code", properties)
    for ids in (range(ROWS - 4), range(ROWS - 4, ROWS)):
        cells = ([f"CAST({choose([*values, 'NULL'])} AS {kind})" for kind, values in COLUMNS.values()] for _ in ids)
        rows = (f"({id_}, {', '.join(row)})" for id_, row in zip(ids, cells, strict=True))
        spark.sql(f"INSERT INTO {name} VALUES {', '.join(rows)}")


def random_filter(chance: random.Random, depth: int = 3) -> str:
    if depth and chance.random() < 0.8:
        left, right = random_filter(chance, depth - 1), random_filter(chance, depth - 1)
        return f"{chance.choice(['', '', 'NOT '])}({left} {chance.choice(['AND', 'OR'])} {right})"
    family = chance.choice([["i", "l", "f", "d", "m"], ["s", "State_Code"], ["dt", "ts", "ntz"]])
    column, maybe_not = chance.choice(family), chance.choice(["", "NOT "])

    def value() -> str:
        # Spark fails when it hands Iceberg a NaN literal in anything but an equality.
        values = [value for value in COLUMNS[chance.choice([column, column, *family])][1] if "NaN" not in value]
        return chance.choice([*values, "NULL"])

    operator = chance.choice(["=", "<>", "<", "<=", ">", ">=", "<=>"])
    return chance.choice(
        [
            f"{column} {operator} {value()}",
            f"{value()} {operator} {column}",
            f"{column} {operator} {chance.choice(family)}",
            f"{column} {maybe_not}IN ({value()}, {value()})",
            f"{column} {maybe_not}BETWEEN {value()} AND {value()}",
            f"{column} IS {maybe_not}NULL",
            f"{chance.choice('il')} {maybe_not}IN (SELECT k FROM {chance.choice(['keys', 'known'])})",
            f"{maybe_not}EXISTS (SELECT 1 FROM keys WHERE k {operator} target.i)",
        ]
    )
