package main

import (
	"context"
	"errors"
	"time"
)

const (
	editorAccount = "editor"
	editRate      = 20 // policy edits a second
)

// editor is a neighbouring tenant who keeps changing their own policy.
type editor struct {
	*tenancy
	edits int
	took  time.Duration
}

func (e *editor) perSecond() float64 { return float64(e.edits) / e.took.Seconds() }

// during edits for as long as measure runs, and returns its result.
func (e *editor) during(ctx context.Context, measure func() (float64, error)) (float64, error) {
	neighbour := e.neighbour(0)
	connection, err := e.connectAs(ctx, string(neighbour), editorAccount)
	if err != nil {
		return 0, err
	}
	defer connection.close()

	working, finish := context.WithCancel(ctx)
	start := time.Now()
	edited := make(chan error)
	go func() {
		var err error
		for turn := 1; err == nil && working.Err() == nil; turn++ {
			err = connection[0].check(ctx, neighbour.editRole(e.kind(), e.edits))
			e.edits++
			// A fixed schedule makes up for a slow edit.
			time.Sleep(time.Until(start.Add(time.Duration(turn) * time.Second / editRate)))
		}
		edited <- err
	}()
	result, err := measure()
	finish()
	err = errors.Join(err, <-edited)
	e.took += time.Since(start)
	return result, err
}
