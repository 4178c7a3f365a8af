package main

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/transducer/transducer/model/train"
)

const (
	redrawInterval  = 100 * time.Millisecond
	logLineInterval = 10 * time.Second
)

// meter shows training's progress: as a bar on a terminal, else as a line now and then.
type meter struct {
	console  *console
	terminal bool
	now      func() time.Time

	bar          *progressbar.ProgressBar
	start, shown time.Time
	tokens       int
	latest       train.Progress
}

func newMeter(console *console) *meter {
	start := time.Now()
	return &meter{console: console, terminal: isTerminal(console.err), now: time.Now, start: start, shown: start}
}

func (m *meter) update(progress train.Progress) {
	m.tokens += progress.Tokens
	m.latest = progress
	interval := logLineInterval
	if m.terminal {
		interval = redrawInterval
	}
	now := m.now()
	if now.Sub(m.shown) < interval {
		return
	}
	m.shown = now
	left := time.Duration(float64(now.Sub(m.start)) * float64(progress.Steps-progress.Step) / float64(progress.Step))
	status := fmt.Sprintf("%s, %s left", m.status(), left.Round(time.Second))
	if !m.terminal {
		m.console.notef("%s", status)
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions(progress.Steps,
			progressbar.OptionSetWriter(m.console.err),
			progressbar.OptionSetWidth(12),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionClearOnFinish())
	}
	m.bar.Describe(status)
	_ = m.bar.Set(progress.Step) // training goes on if the terminal is gone
}

func (m *meter) status() string {
	rate := float64(m.tokens) / max(m.now().Sub(m.start).Seconds(), 1e-9)
	return fmt.Sprintf("epoch %d/%d, loss %.3f, %.0f tokens/s", m.latest.Epoch, m.latest.Epochs, m.latest.EpochLoss, rate)
}

// close replaces the bar with a line that says how far training got.
func (m *meter) close() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
	if m.latest.Step > 0 {
		m.console.notef("%s, took %s", m.status(), m.now().Sub(m.start).Round(redrawInterval))
	}
}
