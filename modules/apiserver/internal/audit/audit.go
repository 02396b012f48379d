// Package audit writes who did what, as one JSON object a line. It never sees a payload or a credential.
package audit

import (
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/token"
)

// The events.
const (
	Write   = "write"
	Denial  = "denial"
	Cascade = "cascade"
	Login   = "login"
	Token   = "token"
)

// The outcomes.
const (
	Succeeded = "succeeded"
	Denied    = "denied"
	Failed    = "failed"
)

// Record is one line of the log.
type Record struct {
	Time      time.Time `json:"time"`
	Event     string    `json:"event"`
	RequestID string    `json:"requestID,omitempty"`

	Subject      string       `json:"subject,omitempty"`
	UID          types.UID    `json:"uid,omitempty"`
	Actor        *token.Actor `json:"act,omitempty"`
	Impersonator string       `json:"impersonator,omitempty"`

	Verb   string `json:"verb,omitempty"`
	Object Object `json:"object,omitzero"`
	DryRun bool   `json:"dryRun,omitzero"`
	// Epoch names the policy that the request was decided under.
	Epoch int64 `json:"epoch,omitzero"`
	// GateComparisons counts the recipients whose gain the grant gate weighed.
	GateComparisons int `json:"gateComparisons,omitzero"`

	Outcome string `json:"outcome"`
	Code    int    `json:"code,omitzero"`
	// Reason is a fixed word or phrase. Messages stay out, since they may quote a payload.
	Reason string `json:"reason,omitempty"`
	// Cause is the object whose deletion led to a cascade.
	Cause types.UID `json:"cause,omitempty"`
	// Annotations are what an operator's admission webhooks and policies asked to have recorded.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Object says what a record is about.
type Object struct {
	Group       string    `json:"group,omitempty"`
	Resource    string    `json:"resource,omitempty"`
	Subresource string    `json:"subresource,omitempty"`
	Namespace   string    `json:"namespace,omitempty"`
	Name        string    `json:"name,omitempty"`
	UID         types.UID `json:"uid,omitempty"`
}

// Log is safe for concurrent use. A nil Log writes nothing.
type Log struct {
	logger *slog.Logger

	mutex   sync.Mutex
	out     io.Writer
	failing bool
}

// New returns a Log on out, or nil if out is nil. The logger hears when out fails.
func New(out io.Writer, logger *slog.Logger) *Log {
	if out == nil {
		return nil
	}
	return &Log{out: out, logger: logger}
}

// maxField bounds the parts of a record that come from a request's path, which even an anonymous caller chooses.
const maxField = 512

// Add writes a record, before the client hears of its outcome.
func (l *Log) Add(record *Record) {
	if l == nil {
		return
	}
	record.Time = time.Now().UTC()
	object := &record.Object
	for _, field := range [...]*string{&object.Group, &object.Resource, &object.Subresource, &object.Namespace, &object.Name} {
		*field = (*field)[:min(len(*field), maxField)]
	}
	line, err := json.Marshal(record, jsontext.AllowInvalidUTF8(true))

	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err == nil {
		_, err = l.out.Write(append(line, '\n'))
	}
	if err != nil && !l.failing {
		l.logger.Error("the audit log cannot be written; records are being lost", "error", err)
	}
	l.failing = err != nil
}
