package fencing

import "database/sql"

// Dialect is the SQL of one database.
type Dialect struct {
	// Schema creates the table if it is missing.
	Schema string
	// Isolation is for the transactions that do nothing but claim or migrate.
	Isolation sql.IsolationLevel
	// exclude, if set, keeps two transactions from creating the table at once.
	exclude string
	// raise takes resource, key, token and owner, and stores the last two if
	// the token is the highest so far.
	raise string
	// lock takes resource and key, locks their row, and returns token and owner.
	lock string
	// peek, if set, is lock without the locking. It is for a database that may refuse
	// to lock a row which has changed since the transaction's snapshot.
	peek string
}

// upsert is raise for Postgres and SQLite.
const upsert = `INSERT INTO inorder_fences (resource, lock_key, token, owner) VALUES ($1, $2, $3, $4)
ON CONFLICT (resource, lock_key) DO UPDATE SET token = excluded.token, owner = excluded.owner
WHERE inorder_fences.token < excluded.token`

const selectFence = `SELECT token, owner FROM inorder_fences WHERE resource = $1 AND lock_key = $2`

// Postgres is the dialect of PostgreSQL.
var Postgres = Dialect{
	Schema: `CREATE TABLE IF NOT EXISTS inorder_fences (
    resource text   NOT NULL,
    lock_key bytea  NOT NULL,
    token    bigint NOT NULL,
    owner    text   NOT NULL,
    PRIMARY KEY (resource, lock_key)
)`,
	Isolation: sql.LevelReadCommitted,
	peek:      selectFence,
	exclude:   `SELECT pg_advisory_xact_lock(hashtext('inorder_fences'))`,
	raise:     upsert,
	lock:      selectFence + " FOR UPDATE",
}

// MySQL is the dialect of MySQL and MariaDB. The columns are binary because
// their default collations take "a", "A" and "a " for one key.
var MySQL = Dialect{
	Schema: `CREATE TABLE IF NOT EXISTS inorder_fences (
    resource VARBINARY(64)   NOT NULL,
    lock_key VARBINARY(1024) NOT NULL,
    token    BIGINT          NOT NULL,
    owner    VARBINARY(64)   NOT NULL,
    PRIMARY KEY (resource, lock_key)
) ENGINE = InnoDB`,
	// The owner comes first, because an assignment sees those before it.
	raise: `INSERT INTO inorder_fences (resource, lock_key, token, owner) VALUES (?, ?, ?, ?)
ON DUPLICATE KEY UPDATE owner = IF(token < VALUES(token), VALUES(owner), owner), token = GREATEST(token, VALUES(token))`,
	lock: `SELECT token, owner FROM inorder_fences WHERE resource = ? AND lock_key = ? FOR UPDATE`,
}

// SQLite is the dialect of SQLite 3.35 and later.
var SQLite = Dialect{
	Schema: `CREATE TABLE IF NOT EXISTS inorder_fences (
    resource TEXT    NOT NULL,
    lock_key BLOB    NOT NULL,
    token    INTEGER NOT NULL,
    owner    TEXT    NOT NULL,
    PRIMARY KEY (resource, lock_key)
) WITHOUT ROWID`,
	raise: upsert,
	// Only a write takes SQLite's lock.
	lock: `UPDATE inorder_fences SET token = token WHERE resource = $1 AND lock_key = $2 RETURNING token, owner`,
}
