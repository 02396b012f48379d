// Command conformance sends the same seeded random requests to Rise and to a kube-apiserver, and
// fails on every difference that docs/differences.md does not list.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rise.dev/rise/risetest"
)

type options struct {
	peer, rise, definitions string
	seed                    uint64
	seeds, steps, parallel  int
}

func main() {
	var o options
	flag.StringVar(&o.peer, "peer", "", "kubeconfig of a throwaway kube-apiserver that has no controllers (required)")
	flag.StringVar(&o.rise, "rise", "", "kubeconfig of a throwaway Rise (default: start one)")
	flag.StringVar(&o.definitions, "definitions", "", "pattern of files with other CustomResourceDefinitions; each seed tests one")
	flag.Uint64Var(&o.seed, "seed", uint64(time.Now().Unix()), "the first seed")
	flag.IntVar(&o.seeds, "seeds", 8, "how many seeds to run")
	flag.IntVar(&o.steps, "steps", 500, "random steps for each seed")
	flag.IntVar(&o.parallel, "parallel", 8, "seeds that run at once")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.peer == "" || min(o.seeds, o.steps, o.parallel) < 1 {
		return errors.New("--peer must name a kubeconfig, and --seeds, --steps and --parallel must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	foreign, err := readDefinitions(o.definitions)
	if err != nil {
		return err
	}
	if o.rise == "" {
		own, err := risetest.New(ctx)
		if err != nil {
			return err
		}
		defer own.Close()
		o.rise = own.Kubeconfig
	}
	var servers both[*server]
	for side, kubeconfig := range []string{o.peer, o.rise} {
		if servers[side], err = connect(kubeconfig); err != nil {
			return err
		}
	}

	var mu sync.Mutex
	var requests, accepted, differences int
	excused := map[string]int{}
	var sessions errgroup.Group
	sessions.SetLimit(o.parallel)
	for n := range uint64(o.seeds) {
		sessions.Go(func() error {
			s := newSession(ctx, servers, o.seed+n, "c"+strconv.FormatInt(time.Now().UnixMicro(), 36))
			s.run(o.steps, foreign)
			mu.Lock()
			defer mu.Unlock()
			requests, accepted, differences = requests+len(s.sent), accepted+s.accepted, differences+len(s.reports)
			for name, count := range s.excused {
				excused[name] += count
			}
			for _, report := range s.reports {
				fmt.Printf("%s  again: --seed %d --seeds 1 --steps %d\n\n", report, s.seed, o.steps)
			}
			return s.err
		})
	}
	err = sessions.Wait()
	fmt.Printf("%d seeds from %d: %d requests to each server, %d accepted writes, %d differences\nexcused: %v\n",
		o.seeds, o.seed, requests, accepted, differences, excused)
	if err == nil && differences > 0 {
		err = errors.New("the servers differ")
	}
	return err
}
