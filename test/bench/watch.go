package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	burstWrites = 1000
	pacedWrites = 100
	pacedRate   = 20 // writes a second
	// eventBuffer holds several events, and must hold one.
	eventBuffer = 32 << 10
)

// watch measures fan-out twice. In a burst, delay depends on how fast the server takes the writes; paced writes give
// every server the same work.
func (w *workload) watch(ctx context.Context) error {
	connections, err := newPool(w.user[0].config, w.watchers)
	if err != nil {
		return err
	}
	defer connections.close()
	table := fmt.Sprintf("Watch, %d watchers", w.watchers)

	burst, resumedInBurst, err := w.fanOut(ctx, connections, min(w.objects, burstWrites), 0)
	if err != nil {
		return err
	}
	w.record(figure{table, "Events in a burst", perSecond, burst.perSecond()})
	w.recordPercentiles(table, "Delay in a burst", burst)

	paced, resumedPaced, err := w.fanOut(ctx, connections, min(w.objects, pacedWrites), time.Second/pacedRate)
	if err != nil {
		return err
	}
	w.recordPercentiles(table, fmt.Sprintf("Delay at %d writes a second", pacedRate), paced)
	w.record(figure{table, "Watches closed by the server and resumed", occurrences, float64(resumedInBurst + resumedPaced)})
	return nil
}

// fanOut patches the status of the first objects, one every interval, while each connection watches them all. It
// returns the delays from sending each write to its arrival at each watcher, and how often a watch had to resume.
func (w *workload) fanOut(ctx context.Context, connections pool, writes int, interval time.Duration) (delays timings, resumed int, err error) {
	revision, err := w.revision(ctx)
	if err != nil {
		return timings{}, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	patches, err := w.user.prepare(ctx, 0, writes, w.apps.patchStatus)
	if err != nil {
		return timings{}, 0, err
	}
	watchers := make([]*watcher, len(connections))
	for i, connection := range connections {
		watchers[i] = &watcher{client: connection, path: w.apps.collection(), arrived: make([]time.Time, writes)}
		if err := watchers[i].open(ctx, revision); err != nil {
			return timings{}, 0, err
		}
		group.Go(func() error { return watchers[i].receiveAll(ctx) })
	}

	sent := make([]time.Time, writes)
	buffers := make([]bytes.Buffer, w.clients)
	start := time.Now()
	group.Go(func() error {
		return inParallel(w.clients, writes, func(worker, i int) error {
			time.Sleep(time.Until(start.Add(time.Duration(i) * interval)))
			sent[i] = time.Now()
			return w.user[worker%len(w.user)].send(patches[i], &buffers[worker])
		})
	})
	if err := group.Wait(); err != nil {
		return timings{}, 0, err
	}
	for _, watcher := range watchers {
		resumed += watcher.resumed
		for i, arrived := range watcher.arrived {
			delays.each = append(delays.each, arrived.Sub(sent[i]))
			delays.elapsed = max(delays.elapsed, arrived.Sub(start))
		}
	}
	return delays, resumed, nil
}

// watcher expects exactly one MODIFIED event for each of the first objects.
type watcher struct {
	client  *client
	path    string
	stream  io.ReadCloser
	arrived []time.Time // by object index
	count   int
	last    []byte // the latest event on this stream
	resumed int
}

func (w *watcher) open(ctx context.Context, revision string) error {
	r, err := w.client.prepare(ctx, call{path: w.path + "?watch=true&resourceVersion=" + revision})
	if err != nil {
		return err
	}
	w.last = w.last[:0]
	w.stream, err = w.client.open(r)
	return err
}

// receiveAll resumes as an informer does when the server closes the watch, which it may do to one that lags.
func (w *watcher) receiveAll(ctx context.Context) error {
	for {
		err := w.receive()
		if errors.Is(err, io.EOF) && len(w.last) > 0 {
			err = w.resume(ctx)
		}
		if err != nil {
			return fmt.Errorf("a watcher got %d of %d events: %w", w.count, len(w.arrived), err)
		}
		if w.count == len(w.arrived) {
			return nil
		}
	}
}

func (w *watcher) resume(ctx context.Context) error {
	var event struct{ Object versioned }
	if err := json.Unmarshal(w.last, &event); err != nil {
		return err
	}
	w.resumed++
	return w.open(ctx, event.Object.Metadata.ResourceVersion)
}

// receive reads the stream until it ends or every event is in, and closes it.
func (w *watcher) receive() error {
	defer w.stream.Close()
	lines := bufio.NewReaderSize(w.stream, eventBuffer)
	for w.count < len(w.arrived) {
		event, err := lines.ReadSlice('\n')
		if err != nil {
			return err
		}
		i, found := objectIndex(event)
		switch {
		case !found || i < 0 || i >= len(w.arrived) || !bytes.Contains(event, []byte(`"MODIFIED"`)):
			return fmt.Errorf("unexpected event %.500s", event)
		case !w.arrived[i].IsZero():
			return fmt.Errorf("a second event for %s", webAppName(i))
		}
		w.arrived[i] = time.Now()
		w.count++
		w.last = append(w.last[:0], event...)
	}
	return nil
}
