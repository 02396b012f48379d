// Package sql embeds the database migrations. Its queries folder is sqlc's input.
package sql

import "embed"

// Migrations holds the goose migrations, in the folder "migrations".
//
//go:embed migrations/*.sql
var Migrations embed.FS
