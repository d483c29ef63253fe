package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ferrycomm/ferry/comm"
)

const progressInterval = 100 * time.Millisecond

// progress keeps one line of a terminal up to date. A nil progress shows nothing.
type progress struct {
	terminal io.Writer
	shown    time.Time
	width    int // of the line that is showing
}

// newProgress returns nil unless this is rank 0 and w is a terminal.
func newProgress(c *comm.Comm, w io.Writer) *progress {
	file, ok := w.(*os.File)
	if !ok || c.Rank() != 0 {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return nil
	}
	return &progress{terminal: w}
}

func (p *progress) update(iteration int, residual float64) {
	if p == nil || time.Since(p.shown) < progressInterval {
		return
	}
	line := fmt.Sprintf("iteration %d, residual %.2e", iteration, residual)
	p.shown, p.width = time.Now(), max(p.width, len(line))
	_, _ = fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
}

// clear wipes the line, for what is printed next.
func (p *progress) clear() {
	if p != nil && p.width > 0 {
		_, _ = fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
	}
}
