package testserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// PrivateServer is a MySQL server that belongs to one test, which may kill and
// restart it. It has default durability and keeps its address across restarts.
type PrivateServer struct {
	// Database is an empty database on the server.
	*Database
	// Address is the server's host:port.
	Address string

	program string
	flags   []string
	log     string
	process *exec.Cmd
	exited  chan struct{}
}

// PrivateMySQL starts the program that LOCKSTEP_TEST_MYSQLD names, with extra
// flags if given, and kills it when the test ends. That takes a few seconds.
func PrivateMySQL(t testing.TB, flags ...string) *PrivateServer {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	s := &PrivateServer{
		Address: fmt.Sprintf("127.0.0.1:%d", port),
		program: Env(t, "LOCKSTEP_TEST_MYSQLD"),
		log:     filepath.Join(dir, "log"),
	}
	s.flags = []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--log-error=" + s.log}
	if os.Geteuid() == 0 {
		s.flags = append(s.flags, "--user=root")
	}
	if output, err := exec.Command(s.program, append(s.flags, "--initialize-insecure")...).CombinedOutput(); err != nil {
		s.fail(t, fmt.Errorf("initializing: %w: %s", err, output))
	}
	s.flags = append(s.flags, "--bind-address=127.0.0.1", fmt.Sprint("--port=", port), "--socket=socket",
		"--mysqlx=OFF", "--character-set-server=utf8mb4", "--binlog-row-metadata=FULL")
	s.flags = append(s.flags, flags...)
	t.Cleanup(s.Kill)
	s.Start(t)
	s.Database = createDatabase(t, s.rootDSN(), false)
	return s
}

// Start starts a killed server again and waits until it has recovered.
func (s *PrivateServer) Start(t testing.TB) {
	t.Helper()
	if s.process != nil {
		t.Fatal("the private server is already running")
	}
	process, exited := exec.Command(s.program, s.flags...), make(chan struct{})
	DieWithTest(process)
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	s.process, s.exited = process, exited

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	db := open(t, s.rootDSN())
	defer db.Close()
	for db.PingContext(ctx) != nil {
		select {
		case <-exited:
			s.fail(t, fmt.Errorf("starting: %s", process.ProcessState))
		case <-ctx.Done():
			s.fail(t, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Kill ends the server as a crash would, and waits until it is gone.
func (s *PrivateServer) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		<-s.exited
		s.process = nil
	}
}

func (s *PrivateServer) rootDSN() string { return "root@tcp(" + s.Address + ")/" }

func (s *PrivateServer) fail(t testing.TB, err error) {
	t.Helper()
	log, _ := os.ReadFile(s.log)
	t.Fatalf("private MySQL server: %v\n%s", err, log)
}

// FreePort returns an unused loopback port. It is below the range given to
// outgoing connections, so that none takes it while its server is down.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 100 {
		port := 25000 + rand.IntN(7000)
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}
