package apiserver

import (
	"cmp"
	"crypto/tls"
	"io"
	"log/slog"
	"time"

	"rise.dev/rise/platform/api/v1alpha1"
)

// Config configures a Server. The first four fields are required.
type Config struct {
	DatabaseURL string
	// MasterKey protects Secrets and signing keys at rest. Replicas share it.
	MasterKey []byte
	// PublicURL is where clients reach Rise, and the issuer of its tokens.
	PublicURL string
	TLS       *tls.Config
	Logger    *slog.Logger
	// Audit receives the audit log, one record in each Write. Nil keeps none.
	Audit io.Writer
	// OperatorIdentities are the logins whose Users are operators, besides the User "admin".
	OperatorIdentities []v1alpha1.Login

	// The change log is kept for HistoryAge (24 hours) or up to HistoryBytes (2 GiB), whichever is less.
	HistoryAge   time.Duration
	HistoryBytes int64
	// WatchBufferBytes (8 MiB) is how much of the log is kept in memory. Watches further behind read the database.
	WatchBufferBytes int
	// EventLifetime (one hour) is how long an Event is kept after its last write.
	EventLifetime time.Duration

	Webhooks WebhookConfig
	Auth     AuthConfig

	// visiting leaves the background work to the replicas, whose settings it must follow.
	visiting bool
}

func (c *Config) setDefaults() {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.HistoryAge = cmp.Or(c.HistoryAge, 24*time.Hour)
	c.HistoryBytes = cmp.Or(c.HistoryBytes, 2<<30)
	c.EventLifetime = cmp.Or(c.EventLifetime, time.Hour)
	c.WatchBufferBytes = cmp.Or(c.WatchBufferBytes, 8<<20)
}
