-- name: OpenAccount :exec
INSERT INTO accounts (id) VALUES ($1);

-- name: AddToBalance :one
UPDATE accounts SET cents = cents + $2 WHERE id = $1 RETURNING cents;

-- name: AddEntry :exec
INSERT INTO entries (account, seq, cents, balance) VALUES ($1, $2, $3, $4);
