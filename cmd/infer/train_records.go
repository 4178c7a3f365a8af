package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/transducer/transducer/cmd/infer/internal/chart"
	"github.com/transducer/transducer/model/train"
)

type recordFlags struct {
	Metrics string `placeholder:"FILE" help:"Write a line of JSON for each step: its loss, its rate and any validation metrics."`
	Plot    string `placeholder:"FILE" help:"Draw the loss and the validation metrics, as .png, .svg or .pdf."`
}

func (f recordFlags) check() error {
	if _, err := chart.Format(f.Plot); f.Plot != "" && err != nil {
		return usagef("--plot: %v", err)
	}
	return nil
}

// metricsLine is a line of the metrics log.
type metricsLine struct {
	train.Progress
	Time time.Time `json:"time"`
}

const metricsStart = `{"step":`

func checkIsMetrics(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if start, _ := bufio.NewReader(asText(file)).Peek(len(metricsStart)); string(start) != metricsStart {
		return errors.New("it exists and is not a metrics log; it was left as it is")
	}
	return nil
}

// record keeps a run's metrics log and plot. Their failures are warnings: the model matters more.
type record struct {
	recordFlags
	trainer *train.Trainer
	console *console
	log     *os.File
}

func (f recordFlags) open(trainer *train.Trainer, console *console) (*record, error) {
	r := &record{recordFlags: f, trainer: trainer, console: console}
	if f.Metrics == "" {
		return r, nil
	}
	if err := cutMetrics(f.Metrics, len(trainer.Curves().Losses)); err != nil {
		return nil, err
	}
	var err error
	r.log, err = os.OpenFile(f.Metrics, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return r, err
}

// cutMetrics drops the lines of the steps after the given one, which are about to be taken again.
func cutMetrics(path string, step int) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil // it is new, or a stream
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for lines, kept := bufio.NewReader(file), int64(0); ; {
		text, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		var line metricsLine
		if err != nil || json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &line) != nil || line.Step > step {
			return os.Truncate(path, kept)
		}
		kept += int64(len(text))
	}
}

func (r *record) step(progress train.Progress) {
	if r.log != nil {
		r.warnOf("--metrics", jsonEncoder(r.log).Encode(metricsLine{progress, time.Now().UTC().Round(time.Millisecond)}))
	}
}

// close also draws the plot, however the run ended.
func (r *record) close() {
	if r.log != nil {
		r.warnOf("--metrics", r.log.Close())
	}
	if curves := r.trainer.Curves(); r.Plot != "" && len(curves.Losses) > 0 {
		r.warnOf("--plot", chart.Write(r.Plot, curves))
	}
}

func (r *record) warnOf(flag string, err error) {
	if err != nil {
		r.console.warn(fmt.Sprintf("%s: %v", flag, err))
	}
}
