package store

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"rise.dev/rise/sql"
)

// migrate brings the schema up to date. Replicas that start together take turns.
func migrate(ctx context.Context, config *pgx.ConnConfig) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()

	// The lock lives in a transaction of its own: a session's lock would not survive a transaction pooler.
	turn, err := db.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("connecting to the database: %w", err)
	}
	defer turn.Rollback() //nolint:errcheck // it wrote nothing
	if _, err := turn.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('rise migrations'))`); err != nil {
		return fmt.Errorf("waiting for the turn to migrate: %w", err)
	}
	if _, err := db.ExecContext(ctx, `CREATE SCHEMA IF NOT EXISTS rise`); err != nil {
		return fmt.Errorf("creating the schema rise: %w", err)
	}

	files, err := fs.Sub(sql.Migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithTableName("rise.migrations"))
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	if found > known {
		return fmt.Errorf("the database has schema version %d and this Rise knows only %d: run a newer Rise", found, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrating the database: %w", err)
	}
	return nil
}
