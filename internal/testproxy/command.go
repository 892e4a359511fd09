package testproxy

import (
	"strings"
	"sync/atomic"
)

// Command is the start of a client's command.
type Command struct {
	// Conn numbers the connections from zero, in the order they were accepted.
	Conn int
	// Kind is the protocol's command byte.
	Kind byte
	// Text is the SQL of a Query or Prepare, or the first part of a long one.
	Text string
}

// The kinds of command that run SQL.
const (
	Query   byte = 0x03
	Prepare byte = 0x16
	Execute byte = 0x17
)

// Action is what becomes of a command.
type Action uint8

const (
	// Pass forwards it.
	Pass Action = iota
	// CutBefore closes the connection, and the server never sees the command.
	CutBefore
	// CutAfter lets the server run it, and closes the connection in place of the reply.
	CutAfter
)

// OnCommand has hook decide on each command before it is forwarded. The hook is
// called concurrently, and holds its connection up for as long as it blocks.
// Nil removes it.
func (p *Proxy) OnCommand(hook func(Command) Action) {
	if hook == nil {
		p.hook.Store(nil)
		return
	}
	p.hook.Store(&hook)
}

// CutOnce replaces the hook with one that applies action to the next command
// whose text contains sql. The channel is closed when that command is seen.
func (p *Proxy) CutOnce(sql string, action Action) <-chan struct{} {
	seen := make(chan struct{})
	var done atomic.Bool
	p.OnCommand(func(c Command) Action {
		if !strings.Contains(c.Text, sql) || done.Swap(true) {
			return Pass
		}
		close(seen)
		return action
	})
	return seen
}

// framer follows the packets of a client's stream, however reads divide them.
type framer struct {
	// header is three bytes of length and a sequence number.
	header [4]byte
	filled int
	// left is how much of the payload is still to come.
	left int
	// command is set until the first bytes of a command's payload have been seen.
	command bool
}

// scan passes each command that starts in data to visit, with its offset, until
// visit returns false.
func (f *framer) scan(data []byte, visit func(offset int, payload []byte) bool) {
	for at := 0; at < len(data); {
		if f.left == 0 {
			n := copy(f.header[f.filled:], data[at:])
			if at, f.filled = at+n, f.filled+n; f.filled == len(f.header) {
				f.left = int(f.header[0]) | int(f.header[1])<<8 | int(f.header[2])<<16
				f.filled, f.command = 0, f.header[3] == 0
			}
			continue
		}
		payload := data[at:min(len(data), at+f.left)]
		if f.command && !visit(at, payload) {
			return
		}
		at, f.left, f.command = at+len(payload), f.left-len(payload), false
	}
}
