package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultAuditFile   = "audit.log"
	auditToOutput      = "-"
	auditOff           = "off"
	auditFileMegabytes = 100
)

// recordOptions say what Rise keeps of the past.
type recordOptions struct {
	auditLog                  string
	auditFiles                int
	historyAge, eventLifetime time.Duration
	historyBytes              resource.QuantityValue
}

func (o *recordOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.auditLog, "audit-log", "", "`file` for the audit log, - for standard output, or off (default: "+defaultAuditFile+" in the data folder)")
	flags.IntVar(&o.auditFiles, "audit-log-backups", 9, "how many full audit files of 100 MiB to keep")
	flags.DurationVar(&o.historyAge, "history-age", 24*time.Hour, "how long changes are kept for watches and paged lists")
	o.historyBytes.Quantity = resource.MustParse("2Gi")
	flags.Var(&o.historyBytes, "history-bytes", "the most that is kept of those changes")
	flags.DurationVar(&o.eventLifetime, "event-lifetime", time.Hour, "how long an Event is kept after its last write")
}

func (o *recordOptions) complete(dataDir string) error {
	for flag, value := range map[string]int64{
		"audit-log-backups": int64(o.auditFiles), "history-age": int64(o.historyAge),
		"history-bytes": o.historyBytes.Value(), "event-lifetime": int64(o.eventLifetime),
	} {
		if value <= 0 {
			return fmt.Errorf("--%s must be positive", flag)
		}
	}
	if o.auditLog = cmp.Or(o.auditLog, filepath.Join(dataDir, defaultAuditFile)); o.auditLog == auditToOutput || o.auditLog == auditOff {
		return nil
	}
	return resolvePath(&o.auditLog)
}

// openAudit returns the audit log's writer, which is nil if it is off. Writes are not buffered, so it needs no closing.
func (o *recordOptions) openAudit() (io.Writer, error) {
	switch o.auditLog {
	case auditOff:
		return nil, nil //nolint:nilnil // no writer keeps no log
	case auditToOutput:
		return os.Stdout, nil
	}
	// lumberjack renames whatever is at the path when it is full or cannot be opened, even a folder or a device.
	if info, err := os.Lstat(o.auditLog); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("--audit-log is not a regular file; use - for standard output")
	}
	file, err := os.OpenFile(o.auditLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	return &lumberjack.Logger{Filename: o.auditLog, MaxSize: auditFileMegabytes, MaxBackups: o.auditFiles}, file.Close()
}
