package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/transducer/transducer/cmd/infer/internal/bench"
)

type benchCommand struct {
	Cases []string `arg:"" optional:"" name:"case" help:"HSTU attention: H1 to H9. Softmax attention: S1 to S4. Matrix products: G1 to G5, C1, C2. Training steps: T1 to T3. Requests: R1, R2. Ranking: P1, P2. Serving under load: L1. The whole job: W1. Any shape: gemm:M,N,K, sdpa:B,LEN,H,D[,causal], hstu:B,MAXLEN,H,D[,bias] or job:EVENTS,USERS,ITEMS. Add a pass to run only that, as in G1/block. The default is all but W1 on a GPU, and the quick ones on the CPU."`
	JSON  bool     `help:"Print a JSON object for each measurement."`
	Keep  string   `type:"existingdir" placeholder:"FOLDER" help:"Leave a whole job's log, model and recommendations in this folder."`
	deviceFlag
}

func (c *benchCommand) Help() string { return "Example: infer bench R1 L1/library gemm:96,640,7424" }

func (c *benchCommand) Run(ctx context.Context, console *console) (err error) {
	device, err := c.open(console)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	info := device.Info()
	if len(c.Cases) == 0 && info.ID == "cpu" {
		c.Cases = bench.Quick
		console.notef("running only %s: the other cases are sized for a GPU, and run here when named", strings.Join(c.Cases, ", "))
	}
	selected, err := bench.Select(info.Float, c.Cases, bench.Program{Run: runWatched, Folder: c.Keep})
	if err != nil {
		return usageError{err}
	}
	caseWidth := len("case")
	for _, benchmark := range selected {
		caseWidth = max(caseWidth, len(benchmark.Case))
	}
	if !c.JSON {
		if _, err := fmt.Fprintf(console.out, benchRow, caseWidth, "case", "pass", "median, µs", "runs", "TFLOP/s", "memory", "work on "+info.Name); err != nil {
			return err
		}
	}
	failed := 0
	for _, benchmark := range selected {
		measurement, err := benchmark.Measure(ctx, device)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			console.notef("%s/%s failed: %v", benchmark.Case, benchmark.Pass, err)
			failed++
		} else if err := c.print(console, caseWidth, measurement); err != nil {
			return err
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d measurements failed", failed, len(selected))
	}
	return nil
}

// runWatched runs another command. What that says is only shown if it fails.
func runWatched(ctx context.Context, args []string, watch func(achieved any)) error {
	var notes strings.Builder
	if run(ctx, args, &console{out: io.Discard, err: &notes, watch: watch}) != exitSuccess {
		return fmt.Errorf("infer %s:\n%s", strings.Join(args, " "), strings.TrimSpace(notes.String()))
	}
	return nil
}

// benchRow has fixed widths, so that each row can appear as soon as it is measured.
const benchRow = "%-*s  %-9s  %12s  %6v  %7s  %10s  %s\n"

func (c *benchCommand) print(console *console, caseWidth int, m bench.Measurement) error {
	if c.JSON {
		return console.printJSON(m)
	}
	rate, memory := "-", "-"
	if m.TFLOPS > 0 {
		rate = fmt.Sprintf("%.4g", m.TFLOPS)
	}
	if m.MemoryBytes > 0 {
		memory = byteSize(m.MemoryBytes)
	}
	if m.EventsPerSecond > 0 {
		m.Work = fmt.Sprintf("%.0f events a second stored; %s", m.EventsPerSecond, m.Work)
	}
	if m.PerSecond > 0 {
		m.Work = fmt.Sprintf("%.0f a second, p99 %.1f ms: %s", m.PerSecond, m.P99Micros/1000, m.Work)
	}
	_, err := fmt.Fprintf(console.out, benchRow, caseWidth, m.Case, m.Pass, fmt.Sprintf("%.1f", m.Micros), m.Runs, rate, memory, m.Work)
	return err
}
