// Package store keeps objects and their change log in PostgreSQL.
//
// Every change gets the next revision, in commit order and without gaps.
// Writers take turns on one lock, and each replica sends all its waiting
// writes as one call (see Store.Commit).
//
// A Store also follows the log. It hands each change to a Sink, in order, and
// keeps an in-memory Index of the few kinds that decisions depend on. The
// epoch is the revision of the last change to those kinds. Reads report it and
// commits are refused unless they name it, so no decision rests on a stale Index.
//
// Bodies are opaque here: the package knows nothing of Kubernetes.
package store
