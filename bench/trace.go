package main

import (
	"fmt"
	"os"

	"github.com/lockstep-sql/lockstep/internal/testproxy"
)

// trace sends a job, and prints the commands that pass the client's proxy meanwhile.
func (c *client) trace(j *job) error {
	kinds := map[byte]string{testproxy.Query: "query", testproxy.Prepare: "prepare", testproxy.Execute: "execute"}
	c.proxy.OnCommand(func(command testproxy.Command) testproxy.Action {
		if kind, known := kinds[command.Kind]; known {
			fmt.Fprintf(os.Stderr, "%s, connection %d: %s %.600q\n", c.name, command.Conn, kind, command.Text)
		}
		return testproxy.Pass
	})
	defer c.proxy.OnCommand(nil)
	return c.send(j)
}
