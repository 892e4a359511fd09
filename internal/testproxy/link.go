package testproxy

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

const (
	bufferSize = 64 << 10
	// repliesInFlight bounds the memory of a link whose client does not read.
	repliesInFlight = 256
)

// link is one client's connection through the proxy.
type link struct {
	proxy          *Proxy
	id             int
	client, server net.Conn

	// asked is set from a request until the first byte of its reply.
	asked      atomic.Bool
	cutAtReply atomic.Bool
	roundTrips atomic.Int64
}

func (l *link) cut() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (l *link) forwardRequests() {
	defer l.cut()
	var frames framer
	buf := make([]byte, bufferSize)
	for {
		n, err := l.client.Read(buf)
		if err != nil {
			return
		}
		data, cut := buf[:n], false
		frames.scan(data, func(offset int, payload []byte) bool {
			switch l.decide(payload) {
			case CutBefore:
				data, cut = data[:offset], true
			case CutAfter:
				l.cutAtReply.Store(true)
			case Pass:
			}
			return !cut
		})
		l.asked.Store(true)
		if _, err := l.server.Write(data); err != nil || cut {
			return
		}
	}
}

func (l *link) decide(payload []byte) Action {
	hook := l.proxy.hook.Load()
	if hook == nil {
		return Pass
	}
	command := Command{Conn: l.id, Kind: payload[0]}
	if command.Kind == Query || command.Kind == Prepare {
		command.Text = string(payload[1:])
	}
	return (*hook)(command)
}

func (l *link) forwardReplies() {
	if l.proxy.delay == 0 {
		defer l.cut()
		l.readReplies(func(data []byte) bool {
			_, err := l.client.Write(data)
			return err == nil
		})
		return
	}

	// Reading goes on during a delay, so that the delays of one reply overlap.
	type reply struct {
		data []byte
		due  time.Time
	}
	replies := make(chan reply, repliesInFlight)
	l.proxy.running.Go(func() {
		defer close(replies)
		l.readReplies(func(data []byte) bool {
			replies <- reply{bytes.Clone(data), time.Now().Add(l.proxy.delay)}
			return true
		})
	})
	defer l.cut()
	alarm := newAlarm()
	defer alarm.close()
	for r := range replies {
		alarm.sleep(time.Until(r.due))
		if _, err := l.client.Write(r.data); err != nil {
			l.cut() // which ends the reader, and so this loop
		}
	}
}

func (l *link) readReplies(deliver func([]byte) bool) {
	buf := make([]byte, bufferSize)
	for {
		n, err := l.server.Read(buf)
		if err != nil || l.cutAtReply.Load() {
			return
		}
		if l.asked.Swap(false) {
			l.roundTrips.Add(1)
		}
		if !deliver(buf[:n]) {
			return
		}
	}
}
