//go:build unix

package faulttest

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	stdsync "sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	"github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

// This file is the writer process: an application, with no faults of its own.

const (
	// ordersVariable holds the writer's orders, and makes the test binary a writer.
	ordersVariable   = "LOCKSTEP_FAULTTEST_WRITER"
	clientsPerWriter = 3
	// hotRows is how many accounts all the writers contend for at one time.
	hotRows     = 12
	sinkTimeout = 2 * time.Second
	// secret is in every row, and must be in no log.
	secret = "hunter2"
)

type orders struct {
	DSN, Gateway, IndexPrefix, Mongo string
	Seed                             uint64
}

// report tells the test of a step.
type report struct {
	Step step
	// The rest comes with stepDone.
	Receipt int64
	Outcome outcome
	Error   string
}

type outcome string

const (
	acknowledged outcome = "acknowledged"
	refused      outcome = "refused"
	unknown      outcome = "unknown"
	failed       outcome = "failed"
)

// answer tells the writer how to go on.
type answer struct {
	Verdict verdict
	// Receipt and FirstHotRow answer stepBegin. No receipt means no more work.
	Receipt, FirstHotRow int64
}

// runWriter writes until its input is closed.
func runWriter(encoded string) error {
	var o orders
	if err := json.Unmarshal([]byte(encoded), &o); err != nil {
		return err
	}
	app := &application{gateway: o.Gateway, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	if err := app.open(o); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var clients stdsync.WaitGroup
	for i := range uint64(clientsPerWriter) {
		random := rand.New(rand.NewPCG(o.Seed, i))
		clients.Go(func() {
			for ctx.Err() == nil {
				app.transact(random)
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	clients.Wait()
	if err := app.db.Close(); err != nil {
		return err
	}
	app.client.CloseIdleConnections()

	// goleak gives up within a second, which a loaded machine may need.
	var leak error
	for range 30 {
		if leak = goleak.Find(); leak == nil {
			break
		}
	}
	return leak
}

type application struct {
	db      *sql.DB
	gateway string
	client  *http.Client
}

type sinks interface {
	sync.Plugin
	sync.Starter
	sync.AfterCommitter
	io.Closer
}

func (a *application) open(o orders) error {
	search, err := elasticsearch.New(elasticsearch.Config{URL: []string{o.Gateway}, Prefix: o.IndexPrefix})
	if err != nil {
		return err
	}
	documents, err := mongo.New(mongo.Config{URL: o.Mongo})
	if err != nil {
		return err
	}
	config, err := mysql.ParseDSN(o.DSN)
	if err != nil {
		return err
	}
	config.Logger = &mysql.NopLogger{}
	all := sync.FanOut(search, documents, sync.Func(a.syncPlain)).(sinks)
	connector, err := driver.NewConnector(config, reporting{all, a}, driver.Config{Tables: tables, Timeout: sinkTimeout})
	if err != nil {
		return err
	}
	a.db = sql.OpenDB(connector)
	a.db.SetMaxIdleConns(clientsPerWriter)
	return nil
}

func (a *application) post(ctx context.Context, path string, body, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.gateway+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

func (a *application) report(r report) (reply answer) {
	if err := a.post(context.Background(), stepPath, r, &reply); err != nil {
		panic(err)
	}
	return reply
}

// syncPlain sends even if its time ran out during a pause, as a request that
// was already in a socket's buffer would go.
func (a *application) syncPlain(_ context.Context, batch *sync.Batch) error {
	ctx, cancel := context.WithTimeout(context.Background(), sinkTimeout)
	defer cancel()
	request := plainRequest{Cause: batch.Cause}
	for _, w := range batch.Writes() {
		write := plainWrite{Document: w.Table.Name + "/" + w.ID}
		if !w.Delete {
			write.Row = fmt.Sprint(w.Row)
		}
		request.Writes = append(request.Writes, write)
	}
	return a.post(ctx, plainPath, request, &struct{}{})
}

type cancelKey struct{}

// transact makes one write. Each inserts a receipt, which no later write can
// put right by chance, and most also change accounts that others want.
func (a *application) transact(random *rand.Rand) {
	begun := a.report(report{Step: stepBegin})
	if begun.Receipt == 0 {
		time.Sleep(100 * time.Millisecond)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ctx = context.WithValue(ctx, cancelKey{}, cancel)
	if delay := time.Duration(random.IntN(5000)) * time.Microsecond; begun.Verdict == cancelContext {
		defer time.AfterFunc(delay, cancel).Stop()
	}

	const receipt = "INSERT INTO receipts VALUES (?, '" + secret + "')"
	var err error
	if random.IntN(5) == 0 {
		_, err = a.db.ExecContext(ctx, receipt, begun.Receipt)
	} else {
		err = func() error {
			tx, err := a.db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			for range 1 + random.IntN(2) {
				query, args := accountWrite(random, begun.FirstHotRow)
				if _, err := tx.ExecContext(ctx, query, args...); err != nil {
					return err
				}
			}
			if _, err := tx.ExecContext(ctx, receipt, begun.Receipt); err != nil {
				return err
			}
			return tx.Commit()
		}()
	}

	done := report{Step: stepDone, Receipt: begun.Receipt, Outcome: failed}
	switch {
	case err == nil:
		done.Outcome = acknowledged
	case errors.Is(err, driver.ErrOutcomeUnknown):
		done.Outcome = unknown
	case errors.Is(err, driver.ErrRefused):
		done.Outcome = refused
	case errors.Is(err, driver.ErrUnsupported):
		panic(err) // the workload would not be the one intended
	default:
		done.Error = err.Error()
	}
	a.report(done)
	if done.Outcome != acknowledged {
		time.Sleep(100 * time.Millisecond)
	}
}

func accountWrite(random *rand.Rand, first int64) (query string, args []any) {
	id, amount := first+random.Int64N(hotRows), 1+random.IntN(1000)
	switch random.IntN(8) {
	case 0:
		return "DELETE FROM accounts WHERE id = ?", []any{id}
	case 1:
		return "UPDATE accounts SET id = ? WHERE id = ?", []any{first + random.Int64N(hotRows), id}
	case 2, 3:
		return "UPDATE accounts SET balance = balance + ? WHERE id IN (?, ?)", []any{amount, id, id + 1}
	}
	return "INSERT INTO accounts VALUES (?, ?, '" + secret + "') ON DUPLICATE KEY UPDATE balance = balance + ?", []any{id, amount, amount}
}

// reporting tells the test of each call to the sinks, and obeys its verdict.
type reporting struct {
	sinks
	app *application
}

func (r reporting) Sync(ctx context.Context, batch *sync.Batch) error {
	before, after := stepIntentWritten, stepSynced
	switch batch.Cause {
	case sync.Undo:
		before, after = stepUndoing, stepUndone
	case sync.Repair:
		before, after = stepRepairing, stepRepaired
	}
	if err := r.at(ctx, before); err != nil {
		return err
	}
	if err := r.sinks.Sync(ctx, batch); err != nil {
		return err
	}
	return r.at(ctx, after)
}

func (r reporting) AfterCommit(ctx context.Context, batch *sync.Batch) error {
	if batch.Cause == sync.Commit {
		if err := r.at(ctx, stepCommitted); err != nil {
			return err
		}
	}
	return r.sinks.AfterCommit(ctx, batch)
}

func (r reporting) at(ctx context.Context, s step) error {
	switch r.app.report(report{Step: s}).Verdict {
	case refuse:
		return errors.New("cannot store " + secret)
	case loseAnswer:
		return io.ErrUnexpectedEOF
	case panicNow:
		panic(secret)
	case cancelContext:
		if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
			cancel()
		}
	}
	return nil
}
