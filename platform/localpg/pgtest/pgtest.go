// Package pgtest gives tests fresh databases on a real PostgreSQL.
//
// Each test process gets one throwaway server, started on first use. The server and its files go
// when the process ends, even if it is killed. Commits are not synced to disk.
package pgtest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Option changes the database that is made.
type Option func(*options)

type options struct{ clauses string }

// WithLinguisticCollation makes ICU's en-US the default collation in place of C, as on most
// managed servers. Text then sorts "a" < "B", where C has "B" < "a".
func WithLinguisticCollation() Option {
	return func(o *options) { o.clauses = " LOCALE_PROVIDER icu ICU_LOCALE 'en-US'" }
}

var databaseCount atomic.Int64

// NewDatabase returns the URL of an empty database, which is dropped when the test ends.
// Parallel tests may call it.
func NewDatabase(t testing.TB, opts ...Option) string {
	t.Helper()
	url, drop, err := CreateDatabase(t.Context(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := drop(); err != nil {
			t.Error(err)
		}
	})
	return url
}

// CreateDatabase is NewDatabase for callers without a test, such as TestMain.
// Calling drop also ends the database's remaining connections.
func CreateDatabase(ctx context.Context, opts ...Option) (url string, drop func() error, err error) {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	server, err := sharedServer()
	if err != nil {
		return "", nil, fmt.Errorf("pgtest: %w", err)
	}
	name := fmt.Sprintf("test_%d", databaseCount.Add(1))
	if err := execute(ctx, server.URL(), "CREATE DATABASE "+name+" TEMPLATE template0"+o.clauses); err != nil {
		return "", nil, err
	}
	drop = func() error {
		return execute(context.WithoutCancel(ctx), server.URL(), "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
	}
	return server.DatabaseURL(name), drop, nil
}

func execute(ctx context.Context, url, statement string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return fmt.Errorf("pgtest: %w", err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statement); err != nil {
		return fmt.Errorf("pgtest: %s: %w", statement, err)
	}
	return nil
}
