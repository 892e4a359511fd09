//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	stdsync "sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/mongo"
)

// child is a process that the test has started, and may start again.
type child struct {
	rig     *rig
	command atomic.Pointer[exec.Cmd]
}

func (c *child) run(command *exec.Cmd) {
	testserver.DieWithTest(command)
	c.rig.must(command.Start())
	c.command.Store(command)
}

func (c *child) signal(s syscall.Signal) {
	if command := c.command.Load(); command != nil {
		_ = command.Process.Signal(s) // it may have exited, which wait reports
	}
}

func (c *child) exit() error {
	if command := c.command.Load(); command != nil {
		defer c.command.Store(nil)
		return command.Wait()
	}
	return nil
}

func (c *child) kill() {
	c.signal(syscall.SIGKILL)
	_ = c.exit()
}

// mongod is a MongoDB server that the test may crash.
type mongod struct {
	child
	program, dir string
	port         int
}

func (m *mongod) url() string { return fmt.Sprintf("mongodb://127.0.0.1:%d/faults", m.port) }

func (m *mongod) start() {
	m.run(exec.Command(m.program, "--bind_ip=127.0.0.1", fmt.Sprint("--port=", m.port), "--nounixsocket",
		"--dbpath="+m.dir, "--logpath="+filepath.Join(m.dir, "log"), "--logappend", "--wiredTigerCacheSizeGB=0.25"))
	plugin, err := mongo.New(mongo.Config{URL: m.url()})
	m.rig.must(err)
	defer plugin.Close()
	m.rig.await("MongoDB is up", func() bool { return plugin.Ping(context.Background()) == nil })
}

// writer is the test's end of a writer process.
type writer struct {
	child
	orders orders
	input  io.Closer
	proxy  *testproxy.Proxy
	// applicationConns holds the proxy's connections that have written a receipt.
	applicationConns stdsync.Map
	trap             atomic.Pointer[trap]
}

// trap is a fault that waits for its step.
type trap struct {
	fault
	sprung chan struct{}
}

func (r *rig) newWriter(seed uint64) *writer {
	w := &writer{rig: r}
	config := r.database.Config()
	var err error
	w.proxy, err = testproxy.Listen(config.Addr, 0)
	r.must(err)
	w.proxy.OnCommand(w.onCommand)
	config.Addr, config.Params = w.proxy.Addr(), map[string]string{"innodb_lock_wait_timeout": "1"}
	gateway := httptest.NewServer(w)
	w.orders = orders{DSN: config.FormatDSN(), Gateway: gateway.URL, IndexPrefix: r.indexPrefix, Mongo: r.mongod.url(), Seed: seed}
	r.t.Cleanup(func() {
		w.kill()
		gateway.Close()
		r.check(w.proxy.Close())
	})
	w.start()
	return w
}

func (w *writer) start() {
	w.orders.Seed++
	encoded, err := json.Marshal(w.orders)
	w.rig.must(err)
	program, err := os.Executable()
	w.rig.must(err)
	command := exec.Command(program)
	command.Env = append(os.Environ(), ordersVariable+"="+string(encoded))
	command.Stdout, command.Stderr = w.rig.log, w.rig.log
	w.input, err = command.StdinPipe()
	w.rig.must(err)
	w.run(command)
}

// wait reaps a writer that has been killed.
func (w *writer) wait() {
	err := w.exit()
	if exited, ok := errors.AsType[*exec.ExitError](err); !ok || exited.Exited() {
		w.rig.t.Errorf("a writer ended by itself: %v", err)
	}
}

// stop has the writer close its database and look for leaked goroutines.
func (w *writer) stop() {
	w.rig.check(w.input.Close())
	defer time.AfterFunc(patience, func() { w.signal(syscall.SIGQUIT) }).Stop()
	if err := w.exit(); err != nil {
		w.rig.t.Errorf("a writer did not end cleanly: %v", err)
	}
}

// at is called at each step of the writer's, and springs the trap that is set for it.
func (w *writer) at(s step) verdict {
	t := w.trap.Load()
	switch {
	case t == nil:
	case t.step == s && w.trap.CompareAndSwap(t, nil):
		defer close(t.sprung)
		// The writers move on, so that a later write cannot hide the damage.
		w.rig.firstHotRow.Add(hotRows / 2)
		if t.strike != nil {
			t.strike(w)
		}
		return t.verdict
	case s == stepSynced:
		return provocations[t.step]
	}
	return proceed
}

// inject returns once the fault has struck and been mended.
func (w *writer) inject(f fault, random *rand.Rand) {
	// Some faults meet a healthy writer, and some the wreckage of the last.
	time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
	if f.alone {
		w.rig.alone.Lock()
		defer w.rig.alone.Unlock()
	}
	t := &trap{f, make(chan struct{})}
	w.trap.Store(t)
	select {
	case <-t.sprung:
	case <-time.After(patience):
		w.rig.t.Fatalf("a writer never reached %q, for %s", f.step, f.kind)
	}
	if f.mend != nil {
		f.mend(w, random)
	}
}
