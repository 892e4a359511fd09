// Package testproxy is a loopback TCP proxy for tests and benchmarks. It delays
// replies as a network would, counts round trips, and cuts connections around a
// chosen MySQL command.
//
// It forwards any protocol, but sees commands only in MySQL's, without TLS or
// compression.
package testproxy

import (
	"net"
	stdsync "sync"
	"sync/atomic"
	"time"
)

// Link is the delay that stands for a network between application and database.
const Link = 500 * time.Microsecond

// Proxy forwards connections to one address. It is safe for concurrent use.
type Proxy struct {
	target   string
	listener net.Listener
	delay    time.Duration
	hook     atomic.Pointer[func(Command) Action]

	mu      stdsync.Mutex
	links   []*link
	closed  bool
	running stdsync.WaitGroup
}

// Listen starts a proxy to target that holds each reply back for delay. The
// delay adds to a round trip once, however many packets the reply has.
func Listen(target string, delay time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, listener: listener, delay: delay}
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the address to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.mu.Lock()
		l := &link{proxy: p, id: len(p.links), client: client, server: server}
		if p.closed {
			l.cut()
		} else {
			p.links = append(p.links, l)
			p.running.Go(l.forwardRequests)
			p.running.Go(l.forwardReplies)
		}
		p.mu.Unlock()
	}
}

// RoundTrips returns how often a client has sent something and been answered,
// handshakes included.
func (p *Proxy) RoundTrips() (total int) {
	for _, n := range p.RoundTripsByConn() {
		total += n
	}
	return total
}

// RoundTripsByConn returns RoundTrips for each connection, indexed by Command.Conn.
func (p *Proxy) RoundTripsByConn() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := make([]int, len(p.links))
	for i, l := range p.links {
		counts[i] = int(l.roundTrips.Load())
	}
	return counts
}

// CutAll closes every open connection. New ones are still accepted.
func (p *Proxy) CutAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.cut()
	}
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	err := p.listener.Close()
	p.CutAll()
	p.running.Wait()
	return err
}
