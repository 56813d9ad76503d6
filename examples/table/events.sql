CREATE TABLE events (
    id bigint PRIMARY KEY,
    kind text NOT NULL,
    amount numeric,
    tags text[] DEFAULT '{}',
    details jsonb,
    happened_at timestamptz
);
