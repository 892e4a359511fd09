package box_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tarantool/go-tarantool/v3"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/box"
)

const programVariable = "LOCKSTEP_TEST_TARANTOOL_BIN"

// The servers that tests share: two shards, and a replica of the first.
var shard0, shard1, replica0 *server

func TestMain(m *testing.M) {
	flag.Parse()
	code, err := runWithServers(m)
	if err == nil && code == 0 {
		err = goleak.Find()
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func runWithServers(m *testing.M) (int, error) {
	if os.Getenv(programVariable) == "" {
		// An example cannot skip itself.
		if err := flag.Set("test.skip", "^Example($|Link|New)"); err != nil {
			return 0, err
		}
		return m.Run(), nil
	}
	for _, shared := range []**server{&shard0, &shard1, &replica0} {
		dir, err := os.MkdirTemp("", "box")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		*shared = &server{dir: dir, address: "127.0.0.1:0"}
		if *shared == replica0 {
			replica0.master = shard0.address
		}
		defer (*shared).kill()
		if err := (*shared).start(); err != nil {
			return 0, err
		}
	}
	// Ids must not agree between shards by luck.
	if _, err := shard1.try("box.schema.space.create('offset')"); err != nil {
		return 0, err
	}
	if err := errors.Join(os.Setenv("SHARD_0", shard0.address), os.Setenv("SHARD_1", shard1.address)); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// server is a Tarantool process in which guest may do anything.
type server struct {
	dir, address, master string
	process              *exec.Cmd
	admin                *tarantool.Connection
}

const startScript = `
local master = arg[2] ~= '' and arg[2] or nil
box.cfg{listen = arg[1], replication = master, read_only = master ~= nil, log = 'log',
    feedback_enabled = false, memtx_max_tuple_size = 2 * 1024 * 1024}
if not master then box.schema.user.grant('guest', 'super', nil, nil, {if_not_exists = true}) end
io.stdout:write(box.info.listen, '\n')
io.stdout:flush()
`

func (s *server) start() error {
	if err := os.WriteFile(filepath.Join(s.dir, "start.lua"), []byte(startScript), 0o600); err != nil {
		return err
	}
	process := exec.Command(os.Getenv(programVariable), "start.lua", s.address, s.master)
	process.Dir = s.dir
	testserver.DieWithTest(process)
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return err
	}
	s.process = process
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("starting Tarantool: %w\n%s", err, text)
	}
	s.address = strings.TrimSpace(address)
	s.admin, err = tarantool.Connect(context.Background(), tarantool.NetDialer{Address: s.address}, tarantool.Opts{SkipSchema: true})
	return err
}

func (s *server) kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	if s.admin != nil {
		_ = s.admin.Close()
	}
	s.process, s.admin = nil, nil
}

// privateServer starts a server that the test may kill, as a replica if it has a master.
func privateServer(t testing.TB, master string) *server {
	t.Helper()
	testserver.Env(t, programVariable)
	s := &server{dir: t.TempDir(), address: fmt.Sprintf("127.0.0.1:%d", testserver.FreePort(t)), master: master}
	t.Cleanup(s.kill)
	check(t, s.start())
	return s
}

func (s *server) try(lua string, args ...any) ([]any, error) {
	return s.admin.Do(tarantool.NewEvalRequest(lua).Args(append([]any{}, args...))).Get()
}

// eval runs Lua, and prints what it returns.
func (s *server) eval(t testing.TB, lua string, args ...any) string {
	t.Helper()
	results, err := s.try(lua, args...)
	if err != nil {
		t.Fatalf("%.300s: %v", lua, err)
	}
	return strings.TrimSpace(fmt.Sprintln(results...))
}

func (s *server) tuples(t testing.TB, space string) string {
	t.Helper()
	return s.eval(t, "return box.space[...]:select()", space)
}

// catchUp waits until a replica has all that its master has.
func (s *server) catchUp(t testing.TB, master *server) {
	t.Helper()
	s.eval(t, "while box.info.signature < tonumber(...) do require('fiber').sleep(0.005) end", master.eval(t, "return box.info.signature"))
}

func oneShard(t testing.TB) box.Config {
	t.Helper()
	testserver.Env(t, programVariable)
	return box.Config{Address: shard0.address, Access: patient}
}

func twoShards(t testing.TB) box.Config {
	t.Helper()
	testserver.Env(t, programVariable)
	config := shardsOf(shard0, shard1)
	config.Shards[0].Replicas = []string{replica0.address}
	return config
}

var patient = box.Access{Timeout: time.Minute, ConnectTimeout: time.Minute}

func shardsOf(masters ...*server) box.Config {
	config := box.Config{Access: patient}
	for _, master := range masters {
		config.Shards = append(config.Shards, box.Shard{Masters: []string{master.address}})
	}
	return config
}

func newCluster(t testing.TB, config box.Config) *box.Cluster {
	t.Helper()
	cluster, err := box.NewCluster(config)
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Close()) })
	return cluster
}

func newPlugin(t testing.TB, config box.Config, mirrors ...box.Mirror) *box.Plugin {
	t.Helper()
	plugin, err := box.New(config, mirrors...)
	check(t, err)
	t.Cleanup(func() { check(t, plugin.Close()) })
	return plugin
}

// create declares a model under a fresh name, and creates its space on the servers.
func create[T any](t testing.TB, description *box.Description[T], servers ...*server) *box.Model[T] {
	t.Helper()
	description.Space = testserver.Name()
	model, err := box.Declare(*description)
	check(t, err)
	for _, s := range servers {
		s.eval(t, model.Lua())
	}
	return model
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls whose failure is not what the test is about.
func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[V any](_ V, err error) error { return err }

func equal[V any](t testing.TB, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func mentions(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one that mentions %q", err, part)
		}
	}
}
