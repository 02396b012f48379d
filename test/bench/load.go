package main

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// batchSize bounds how many requests are built ahead. The clock stops while the next batch is built.
const batchSize = 50000

// pool is a set of connections with the same credentials.
type pool []*client

func newPool(config *rest.Config, size int) (pool, error) {
	connections := make(pool, size)
	for i := range connections {
		var err error
		if connections[i], err = newClient(config); err != nil {
			return nil, err
		}
	}
	return connections, nil
}

func (p pool) close() {
	for _, connection := range p {
		connection.close()
	}
}

// drive makes total calls, with each of the workers sending its next as soon as it has an answer.
func (p pool) drive(ctx context.Context, workers, total int, build func(i int) call) (timings, error) {
	result := timings{each: make([]time.Duration, total)}
	buffers := make([]bytes.Buffer, workers)
	for first := 0; first < total; first += batchSize {
		batch, err := p.prepare(ctx, first, min(first+batchSize, total), build)
		if err != nil {
			return timings{}, err
		}
		start := time.Now()
		err = inParallel(workers, len(batch), func(worker, i int) error {
			sent := time.Now()
			err := p[worker%len(p)].send(batch[i], &buffers[worker])
			result.each[first+i] = time.Since(sent)
			return err
		})
		result.elapsed += time.Since(start)
		if err != nil {
			return timings{}, err
		}
	}
	return result, nil
}

func (p pool) prepare(ctx context.Context, from, to int, build func(i int) call) ([]request, error) {
	batch := make([]request, to-from)
	for i := range batch {
		var err error
		if batch[i], err = p[0].prepare(ctx, build(from+i)); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// inParallel shares jobs 0 to total-1 among the workers. After an error it starts no more jobs, and lets those
// under way finish.
func inParallel(workers, total int, job func(worker, i int) error) error {
	var next atomic.Int64
	group, failed := errgroup.WithContext(context.Background())
	for worker := range workers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < total && failed.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := job(worker, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
