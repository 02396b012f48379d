package sweep

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"rise.dev/rise/modules/apiserver/internal/store"
)

const (
	// A task has one of the slots for at most its turn, and then goes on without it. So quick tasks
	// do not crowd the database, and slow ones hold up no others.
	slots    = 8
	turn     = 50 * time.Millisecond
	maxTasks = 256

	firstRetry, lastRetry = 20 * time.Millisecond, 30 * time.Second
)

// job is one sort of task.
type job struct {
	name string
	run  func(*leader, context.Context, task) error
	// After a run, the same task rests for minRest plus restFactor times what the run took, up to
	// maxRest. Whatever asks for it meanwhile shares its next run.
	minRest, maxRest time.Duration
	restFactor       int
}

// task is a job and what to do it for. Equal tasks never run at the same time.
type task struct {
	job   *job
	key   store.Key
	doubt store.Doubt
}

type queue struct {
	workqueue.TypedRateLimitingInterface[task]
	logger *slog.Logger
}

func newQueue(logger *slog.Logger) queue {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[task]{Queue: &lanes{waiting: map[string][]task{}}})
	return queue{workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[task](firstRetry, lastRetry),
		workqueue.TypedRateLimitingQueueConfig[task]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[task]{Queue: fair}),
		}), logger}
}

// run performs tasks until ctx ends. One that fails is tried again, later each time.
func (q queue) run(ctx context.Context, perform func(task) error) {
	context.AfterFunc(ctx, q.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	inTurn, all := make(chan struct{}, slots), make(chan struct{}, maxTasks)
	for {
		next, closed := q.Get()
		if closed || ctx.Err() != nil {
			return
		}
		all <- struct{}{}
		inTurn <- struct{}{}
		running.Go(func() {
			started := time.Now()
			yield := sync.OnceFunc(func() { <-inTurn })
			timer := time.AfterFunc(turn, yield)
			err := perform(next)
			timer.Stop()
			yield()
			<-all
			if ctx.Err() == nil {
				q.finish(next, time.Since(started), err)
			}
		})
	}
}

func (q queue) finish(done task, took time.Duration, err error) {
	rest := min(done.job.minRest+time.Duration(done.job.restFactor)*took, done.job.maxRest)
	if err == nil {
		q.Forget(done)
	} else {
		// The first failures are mostly races, which the next run settles.
		const quietFailures = 3
		failures := q.NumRequeues(done)
		if failures >= quietFailures {
			q.logger.Warn("a sweep failed and will be tried again", "sweep", done.job.name, "key", done.key, "error", err)
			// The failed run may have been a whole pass, which unrelated changes must not repeat at their pace.
			rest = max(rest, min(4*took, lastRetry))
		}
		q.AddRateLimited(done)
	}
	time.AfterFunc(rest, func() { q.Done(done) })
}
