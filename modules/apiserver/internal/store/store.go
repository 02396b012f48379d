package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// statementTimeout bounds the statements that serve many requests at once, and so belong to none of them.
const statementTimeout = 30 * time.Second

// Every query has one right plan, by index. Statistics trail a bulk load, and a plan made while
// a table was empty would otherwise scan it for as long as the connection lives.
const sessionSettings = `
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
SET jit = off; SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan; SET work_mem = '16MB';
SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '5s';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

// Options configure a Store.
type Options struct {
	URL    string
	Logger *slog.Logger
	// PollInterval is how often the log is read when no notification comes. The default is one second.
	PollInterval time.Duration
}

// Store is one replica's access to the database.
type Store struct {
	options Options
	// id tells this replica's notifications and leases from those of others.
	id string

	// Lists use a pool of their own, so that they never hold up gets, commits or the log.
	corePool, bulkPool *pgxpool.Pool
	core, bulk         *queries.Queries

	gets      chan *getRequest
	waiting   commitQueue
	following follower
	state     atomic.Pointer[State]

	// lifetime ends at Close.
	lifetime context.Context //nolint:containedctx // shared statements outlive the requests that they serve
	stop     context.CancelFunc
	loops    sync.WaitGroup
}

// Open connects and migrates. Call Follow before committing.
func Open(ctx context.Context, options Options) (*Store, error) {
	options.PollInterval = cmp.Or(options.PollInterval, time.Second)
	config, err := pgxpool.ParseConfig(options.URL)
	if err != nil {
		return nil, fmt.Errorf("the database URL is not valid: %w", err)
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 10*time.Second)
	if err := migrate(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, sessionSettings); err != nil {
			return err
		}
		return queries.New(conn).HeadCheckIncarnation(ctx)
	}

	s := &Store{options: options, id: rand.Text(), gets: make(chan *getRequest, maxGetBatch)}
	s.waiting.ready = make(chan struct{}, 1)
	s.following.behind = make(chan struct{}, 1)
	s.following.turn = make(chan struct{}, 1)
	s.lifetime, s.stop = context.WithCancel(context.WithoutCancel(ctx))

	getters := max(1, min(runtime.GOMAXPROCS(0)/2, 8))
	coreConfig := config.Copy()
	coreConfig.MaxConns = int32(getters) + 3 // the three are the committer, the follower and the lease
	var coreErr, bulkErr error
	s.corePool, coreErr = pgxpool.NewWithConfig(s.lifetime, coreConfig)
	s.bulkPool, bulkErr = pgxpool.NewWithConfig(s.lifetime, config)
	if err := errors.Join(coreErr, bulkErr); err != nil {
		return nil, fmt.Errorf("making the connection pools: %w", err)
	}
	s.core, s.bulk = queries.New(s.corePool), queries.New(s.bulkPool)
	for range getters {
		s.loops.Go(s.serveGets)
	}
	return s, nil
}

// Close stops the loops and disconnects. Waiting reads and writes fail.
func (s *Store) Close() {
	s.stop()
	s.loops.Wait()
	s.corePool.Close()
	s.bulkPool.Close()
}

// SealedKey returns the key stored under name. If there is none, it stores the one that generate makes.
func (s *Store) SealedKey(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	sealed, err := s.core.SealedKeyGet(ctx, name)
	if errors.Is(err, pgx.ErrNoRows) {
		if sealed, err = generate(); err != nil {
			return nil, err
		}
		sealed, err = s.core.SealedKeyOffer(ctx, queries.SealedKeyOfferParams{Name: name, Sealed: sealed})
	}
	return sealed, readError(err)
}

// signal wakes the loop that waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
