package mysqlstore_test

import (
	"context"
	"log"

	"github.com/inorder/inorder/consumer/mysqlstore"
)

func Example() {
	store, err := open(context.Background(), "mysql://inorder:inorder@localhost/inorder")
	if err != nil {
		log.Fatal(err)
	}
	defer store.DB().Close() // and give store to consumer.New
}

func open(ctx context.Context, url string) (*mysqlstore.Store, error) {
	db, err := mysqlstore.OpenDB(url) // or the *sql.DB that you already have
	if err != nil {
		return nil, err
	}
	if err := mysqlstore.Migrate(ctx, db); err != nil {
		return nil, err
	}
	return mysqlstore.New(ctx, db)
}
