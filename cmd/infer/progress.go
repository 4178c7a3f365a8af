package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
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

	bar           *progressbar.ProgressBar
	start, shown  time.Time
	prepared      time.Duration // before start, as when a ranker's candidates are found
	steps, tokens int           // since start, which is later than a resumed run's
	validation    string
	latest        train.Progress
}

func newMeter(console *console) *meter {
	start := time.Now()
	return &meter{console: console, terminal: isTerminal(console.err), now: time.Now, start: start, shown: start}
}

func (m *meter) update(progress train.Progress) {
	if waited := m.now().Sub(m.start); m.steps == 0 && m.prepared == 0 && waited > 2*logLineInterval {
		m.prepared, m.start, m.shown = waited, m.now(), m.now()
	}
	m.steps, m.tokens, m.latest = m.steps+1, m.tokens+progress.Tokens, progress
	if progress.Validation != nil {
		m.validation = ", validation " + listMetrics(progress.Validation)
	} else if progress.Refit {
		m.validation = ""
	}
	if !m.due() {
		return
	}
	left := time.Duration(float64(m.shown.Sub(m.start)) * float64(progress.Steps-progress.Step) / float64(m.steps))
	m.show(progress.Step, progress.Steps, fmt.Sprintf("%s, %s left", m.status(), left.Round(time.Second)))
}

// due reports whether it is time to show the progress again, and takes it that it then is shown.
func (m *meter) due() bool {
	interval := logLineInterval
	if m.terminal {
		interval = redrawInterval
	}
	now := m.now()
	if now.Sub(m.shown) < interval {
		return false
	}
	m.shown = now
	return true
}

func (m *meter) show(done, total int, status string) {
	if !m.terminal {
		m.console.notef("%s", status)
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions(total,
			progressbar.OptionSetWriter(m.console.err),
			progressbar.OptionSetWidth(12),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionClearOnFinish())
	}
	m.bar.ChangeMax(total)
	m.bar.Describe(status)
	_ = m.bar.Set(done) // the work goes on if the terminal is gone
}

func (m *meter) status() string {
	rate := float64(m.tokens) / max(m.now().Sub(m.start).Seconds(), 1e-9)
	phase := "epoch"
	if m.latest.Refit {
		phase = "refit epoch"
	}
	return fmt.Sprintf("%s %d/%d, loss %.3f%s, %.0f tokens/s", phase, m.latest.Epoch, m.latest.Epochs, m.latest.EpochLoss, m.validation, rate)
}

func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}

// close replaces the bar with a line that says how far training got.
func (m *meter) close() {
	m.clear()
	if m.latest.Step > 0 {
		m.console.notef("%s, took %s", m.status(), (m.prepared + m.now().Sub(m.start)).Round(redrawInterval))
	}
}

func listMetrics(metrics map[string]float64) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		list = append(list, fmt.Sprintf("%s %.4f", name, metrics[name]))
	}
	return strings.Join(list, ", ")
}
