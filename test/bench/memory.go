package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// memoryInterval is long because a sample walks the page tables, at a cost that grows with the process.
const memoryInterval = 2 * time.Second

// footprint is proportional set size in bytes. Unlike RSS, it counts pages that PostgreSQL's processes share once.
type footprint struct {
	server  uint64
	storage uint64 // every other process
}

// sampleMemory measures the first process as the server, and the rest and all descendants as its storage.
func sampleMemory(pids []int) (footprint, error) {
	family, err := withDescendants(pids)
	if err != nil {
		return footprint{}, err
	}
	var sample footprint
	for _, pid := range family {
		size, err := proportionalSize(pid)
		ended := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
		switch {
		case ended && !slices.Contains(pids, pid): // Backends come and go.
		case err != nil:
			return footprint{}, fmt.Errorf("memory of process %d: %w", pid, err)
		case pid == pids[0]:
			sample.server = size
		default:
			sample.storage += size
		}
	}
	return sample, nil
}

func proportionalSize(pid int) (uint64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	rollup, err := process.ProcSMapsRollup()
	return rollup.Pss, err
}

func withDescendants(pids []int) ([]int, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // It may have ended since it was listed.
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	family := slices.Clone(pids)
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	slices.Sort(family)
	return slices.Compact(family), nil
}

// withMemory runs work and records the server's peak memory meanwhile, if its processes are known.
func (s *session) withMemory(ctx context.Context, table string, work func() error) error {
	if len(s.pids) == 0 {
		return work()
	}
	var server, total uint64
	working, finish := context.WithCancel(ctx)
	sampled := make(chan error)
	go func() {
		for {
			last := sleep(working, memoryInterval) != nil
			sample, err := sampleMemory(s.pids)
			server, total = max(server, sample.server), max(total, sample.server+sample.storage)
			if last || err != nil {
				sampled <- err
				return
			}
		}
	}()
	err := work()
	finish()
	if err := errors.Join(err, <-sampled); err != nil {
		return err
	}
	s.record(figure{table, "Peak memory (PSS), API server", byteCount, float64(server)})
	if total > server {
		s.record(figure{table, "Peak memory (PSS), with storage", byteCount, float64(total)})
	}
	return nil
}
