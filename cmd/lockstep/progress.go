package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress puts a bar on standard error in place of the last one. It is
// invisible unless that is a terminal. A total of -1 gives a spinner.
func (a *app) progress(description string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	a.endProgress()
	file, isFile := a.stderr.(*os.File)
	a.bar = progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetVisibility(isFile && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionSetDescription(description),
		progressbar.OptionSetItsString("rows"),
		progressbar.OptionShowIts(),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetSpinnerChangeInterval(0), // turn on updates, with no goroutine
		progressbar.OptionThrottle(100 * time.Millisecond),
		progressbar.OptionClearOnFinish(),
	}, options...)...)
	return a.bar
}

// endProgress takes the bar off the screen.
func (a *app) endProgress() {
	if a.bar != nil {
		_ = a.bar.Clear()
		a.bar = nil
	}
}
