package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestReadmeProgram(t *testing.T) {
	database, dir := testserver.MySQL(t), t.TempDir()
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, program, _ := strings.Cut(string(readme), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	source, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "first")
	if err := os.WriteFile(source, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := exec.CommandContext(t.Context(), binary, database.DSN())
	run.Dir = dir
	if output, err := run.CombinedOutput(); err != nil || string(output) != "[1 Ada]\n" {
		t.Fatalf("%v\n%s", err, output)
	}
}
