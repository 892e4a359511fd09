package testproxy

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps on a timer descriptor. On Linux an idle Go process rounds
// time.Sleep up to a millisecond, and spinning would take a core from the
// servers being measured.
type alarm struct {
	fd   int
	file *os.File
}

func newAlarm() alarm {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	check(err)
	return alarm{fd, os.NewFile(uintptr(fd), "timerfd")}
}

func (a alarm) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	check(unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil))
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	check(err)
}

func (a alarm) close() { _ = a.file.Close() }

// check stops the run, since a wrong delay would spoil its figures unnoticed.
func check(err error) {
	if err != nil {
		panic("testproxy: timer: " + err.Error())
	}
}
