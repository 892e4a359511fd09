package journal

import (
	stdsync "sync"
	"time"
)

// liftInterval is the longest that a process trusts the counter without lifting
// it. No table is restored, and no replica promoted, in less.
const liftInterval = time.Second

// counter keeps the table's AUTO_INCREMENT from going back.
//
// The counter alone orders writes. But dropping, truncating or restoring the
// table rewinds it, and a sink would then ignore every write as stale. So about
// once a second an insert carries an extra, empty row whose id is the server's
// clock in microseconds, which lifts the counter to at least that. Ids are
// drawn far more slowly than one a microsecond, so the clock is above every id
// of the past.
type counter struct {
	mu stdsync.Mutex
	// The server's clock read clock at clockAt.
	clock   int64
	clockAt time.Time
	// liftedAt is when the last successful lift was sent.
	liftedAt time.Time
	highest  uint64
}

// draw is what an insert must know of the counter.
type draw struct {
	at time.Time
	// lift is the id of the extra row, or zero for none.
	lift uint64
	// above is what the new id must exceed.
	above uint64
}

func (c *counter) setClock(micros int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock, c.clockAt = micros, time.Now()
}

func (c *counter) begin(rewound bool) draw {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := draw{at: time.Now(), above: c.highest}
	if rewound || d.at.Sub(c.liftedAt) > liftInterval {
		d.lift = uint64(c.clock + d.at.Sub(c.clockAt).Microseconds())
	}
	if rewound {
		d.lift = max(d.lift, c.highest+1)
	}
	return d
}

// finish reports whether the id may be used as a version.
func (c *counter) finish(d draw, id uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id <= d.above {
		return false
	}
	c.highest = max(c.highest, id)
	if d.lift != 0 && d.at.After(c.liftedAt) {
		c.liftedAt = d.at
	}
	return true
}
