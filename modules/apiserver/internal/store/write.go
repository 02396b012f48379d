package store

import (
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// Write changes one object, provided that it is still as Before says.
type Write struct {
	// Before is the record as Get returned it, or nil if there must be none.
	// After is nil for a removal. Commit sets its Revision.
	Before, After *Record
	// RemovedAt is the revision of a removal. Commit sets it.
	RemovedAt Revision
	// Terms are After's labels and selectable fields, for Query. They are distinct.
	Terms []ID
	// Reindex stores only Terms and After.Shape. It makes no revision and no change.
	Reindex bool

	// Audience, if not nil, makes the write advance the epoch. See Change.
	Audience []string
	// Claims, if not nil, replace the object's claims. No two objects hold the same one.
	Claims []ID
	// Owners, if not nil, replace the object's owners. The value says whether it blocks that owner's deletion.
	Owners map[ID]bool
	// DeletedAt lists the object in Terminating, and ExpiresAt in Expired. Zero keeps the stored value.
	DeletedAt, ExpiresAt time.Time

	Quota *Quota
	Guard Guard
}

// Quota counts a creation or removal among its parent's children that have a prefix. While a
// limit exists, every creation and removal there must carry it, and a write that sets or ends
// a limit must advance the epoch and have the same parent.
type Quota struct {
	Prefix Key
	Limit  int64
}

// Guard lists what must be gone for a write to go ahead.
type Guard struct {
	Children           bool
	BlockingDependents bool
	Dependents         bool
	// Prefix, if set, ends in "/" and must select no object.
	Prefix Key
}

// subject is the record that identifies the object.
func (w *Write) subject() *Record {
	if w.After != nil {
		return w.After
	}
	return w.Before
}

func (w *Write) operation() string {
	switch {
	case w.Reindex:
		return "reindex"
	case w.Before == nil:
		return "create"
	case w.After == nil:
		return "remove"
	default:
		return "update"
	}
}

// rules encodes the parts that most writes lack, for rise.commit_batch. It is nil if there are none.
func (w *Write) rules() []byte {
	rules := map[string]any{}
	set := func(name string, present bool, value func() any) {
		if present {
			rules[name] = value()
		}
	}
	yes := func() any { return true }
	set("audience", w.Audience != nil, func() any { return w.Audience })
	set("deletedAt", !w.DeletedAt.IsZero(), func() any { return w.DeletedAt })
	set("expiresAt", !w.ExpiresAt.IsZero(), func() any { return w.ExpiresAt })
	set("childless", w.Guard.Children, yes)
	set("unblocked", w.Guard.BlockingDependents, yes)
	set("disowned", w.Guard.Dependents, yes)
	set("empty", w.Guard.Prefix != "", func() any { return w.Guard.Prefix })
	set("claims", w.Claims != nil, func() any {
		claims := make([]uuid.UUID, len(w.Claims))
		for i, claim := range w.Claims {
			claims[i] = claim
		}
		return claims
	})
	set("owners", w.Owners != nil, func() any {
		owners := map[uuid.UUID]bool{}
		for owner, blocking := range w.Owners {
			owners[owner] = blocking
		}
		return owners
	})
	set("quota", w.Quota != nil, func() any {
		if w.After == nil {
			return map[string]any{"prefix": w.Quota.Prefix, "amount": -1}
		}
		return map[string]any{"prefix": w.Quota.Prefix, "amount": 1, "limit": w.Quota.Limit}
	})
	if len(rules) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(rules) //nolint:errchkjson // strings, numbers and times of this era always encode
	return encoded
}

// batchParams lays the units out as the parallel arrays of rise.commit_batch.
func batchParams(units []*pendingUnit) queries.HeadCommitParams {
	params := queries.HeadCommitParams{TermEnds: []int32{0}, AllTerms: []ID{}}
	for _, unit := range units {
		for _, write := range unit.Writes {
			operation, subject := write.operation(), write.subject()
			var expected Revision
			var body []byte
			if write.Before != nil {
				expected = write.Before.Revision
			}
			switch {
			case unit.DryRun:
				operation = "check"
			case write.After != nil && !write.Reindex:
				body = write.After.Body
			}
			params.Ops = append(params.Ops, operation)
			params.Keys = append(params.Keys, string(subject.Key))
			params.Expected = append(params.Expected, int64(expected))
			params.Uids = append(params.Uids, subject.UID)
			params.Parents = append(params.Parents, subject.Parent)
			params.Versions = append(params.Versions, subject.Version)
			params.Shapes = append(params.Shapes, subject.Shape)
			params.AllTerms = append(params.AllTerms, write.Terms...)
			params.TermEnds = append(params.TermEnds, int32(len(params.AllTerms)))
			params.Rules = append(params.Rules, write.rules())
			params.Bodies = append(params.Bodies, body)
		}
		params.UnitEnds = append(params.UnitEnds, int32(len(params.Keys)))
	}
	return params
}
