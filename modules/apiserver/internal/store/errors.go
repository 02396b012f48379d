package store

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// ErrExpired means that the log no longer reaches back to the revision asked for.
	ErrExpired = errors.New("the revision is older than the retained history")
	// ErrUnavailable means that the database could not be used. Nothing was written.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrUnknownOutcome means that the connection broke during a commit, which may or may not have happened.
	ErrUnknownOutcome = errors.New("the database connection was lost during the commit, so the write may or may not be stored")
)

// Refusal is the precondition that a write failed. The numbers are those of rise.commit_batch.
type Refusal int64

// The refusals.
const (
	Exists    Refusal = -1 // the key is taken
	Missing   Refusal = -2 // the object is gone
	Changed   Refusal = -3 // the object is at another revision
	UIDTaken  Refusal = -4 // another UID starts with the same 40 bits
	Claimed   Refusal = -5 // another object holds one of the claims
	NotEmpty  Refusal = -6 // a child, dependent or instance remains
	OverQuota Refusal = -7 // the count would pass its limit
)

func (r Refusal) Error() string {
	return "the write was refused: " + [...]string{
		"it exists", "it is missing", "it has changed", "its UID is taken", "its claim is held", "it is not empty", "it is over quota",
	}[-r-1]
}

const expiredCode = "RS410"

// readError classifies the failure of a statement that stores no object.
func readError(err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == expiredCode {
		return ErrExpired
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// commitError tells a commit that surely failed from one that may have happened.
func commitError(err error) error {
	failure, answered := errors.AsType[*pgconn.PgError](err)
	_, neverConnected := errors.AsType[*pgconn.ConnectError](err)
	if neverConnected || pgconn.SafeToRetry(err) || answered && failure.SeverityUnlocalized == "ERROR" {
		return readError(err)
	}
	return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
}
