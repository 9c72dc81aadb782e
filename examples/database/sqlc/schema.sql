CREATE TABLE IF NOT EXISTS accounts (
    id    text PRIMARY KEY,
    cents bigint NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS entries (
    account text   NOT NULL REFERENCES accounts,
    seq     bigint NOT NULL,
    cents   bigint NOT NULL,
    balance bigint NOT NULL
);
