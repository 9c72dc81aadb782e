package store

import (
	"context"
	"crypto/sha256"
)

// The outbox counts each key's messages. The count of a forgotten key is kept under its
// digest, since readers would take a numbering that starts again for repeats.

// NumbersDigest stands for a key in inorder_forgotten_numbers.
func NumbersDigest(key string) []byte {
	sum := sha256.Sum256([]byte(key))
	return sum[:16]
}

var (
	keepNumber = NewInsert("inorder_forgotten_numbers", "digest:bytea topic:text seq", "ON CONFLICT (digest, topic) DO UPDATE SET seq = excluded.seq")
	// A count stays unless it is the one kept: it may have risen since, or a failover may have lost the copy.
	dropNumber = NewStatement("key:bytea topic:text digest:bytea", "DELETE FROM inorder_numbers AS t {USING} WHERE t.key = @key AND t.topic = @topic "+
		"AND t.seq = (SELECT f.seq FROM inorder_forgotten_numbers AS f WHERE f.digest = @digest AND f.topic = @topic)")
)

// forgetNumbers moves a key's counts.
func (es Entities) forgetNumbers(ctx context.Context, key string) error {
	drop := dropNumber.Set(0)
	if err := es.InTx(ctx, func(c Conn) error {
		keep := keepNumber.Set(0)
		if err := c.Query(ctx, "SELECT topic, seq FROM inorder_numbers WHERE key = $1 ORDER BY topic /*pg: FOR UPDATE */", []any{[]byte(key)}, func(r Row) error {
			var topic string
			var seq int64
			err := r.Scan(&topic, &seq)
			keep.Bytes(NumbersDigest(key)).Text(topic).Int(seq)
			drop.Text(key, topic).Bytes(NumbersDigest(key))
			return err
		}); err != nil {
			return err
		}
		return c.Run(ctx, keep)
	}); err != nil || drop.Len() == 0 {
		return err
	}
	// An append that began before the counts were kept must still find them where they were.
	if err := es.awaitWritersOf(ctx, "inorder_numbers"); err != nil {
		return err
	}
	return es.Run(ctx, drop)
}
