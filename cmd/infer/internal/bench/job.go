package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// Program is how a whole job runs the commands that a user would.
type Program struct {
	// Run tells watch what a command achieves, as it does: a [dataset.Summary], each [train.Progress],
	// the [*model.Snapshot] once it is saved, and a [*train.Report].
	Run func(ctx context.Context, args []string, watch func(achieved any)) error
	// Folder keeps the job's files. By default they are temporary.
	Folder string
}

// The passes of a job, in order. They add up to its two commands.
const (
	readPass = iota
	epochPass
	savePass
	evalPass
	recommendPass
	passes
)

var passNames = [passes]struct{ name, work string }{
	{"read", "until the first step"}, {"epoch", "one epoch of the preset hstu"}, {"save", "write the model"},
	{"eval", "each user's last event, with the baselines"}, {"recommend", "load, read again, and write each user's top 10 to Parquet"},
}

const jobShape = "job:EVENTS,USERS,ITEMS"

var w1 = jobLog{events: 100_000_000, users: 2_000_000, items: 1_000_000}

// job trains on a generated log, evaluates, and recommends for every user. All of its passes come from one run.
type job struct {
	jobLog
	Program
	through int // the last pass that is asked for

	ran   bool
	times [passes]time.Duration // 0 until a pass has ended and been checked
	err   error
}

func jobBenchmarks(name string, log jobLog, program Program) (benchmarks []Benchmark) {
	j := &job{jobLog: log, Program: program}
	for pass, about := range passNames {
		benchmarks = append(benchmarks, Benchmark{
			Case: name, Pass: about.name, work: fmt.Sprintf("%s; %d events, %d users, %d items", about.work, log.events, log.users, log.items),
			choose: func() { j.through = max(j.through, pass) },
			run: func(ctx context.Context, device kernels.Device) (result, error) {
				if !j.ran {
					j.ran, j.err = true, j.run(ctx, device.Info().ID)
				}
				if j.times[pass] == 0 {
					return result{}, j.err
				}
				return result{Timing: kerneltest.Timing{Median: j.times[pass], Runs: 1}}, nil
			},
		})
	}
	return benchmarks
}

// parseJob reads sizes such as 10M,200k,100k.
func parseJob(name, sizes string) (log jobLog, err error) {
	const most = 2e9
	fields, into := strings.Split(sizes, ","), []*int{&log.events, &log.users, &log.items}
	if len(fields) != len(into) {
		return log, fmt.Errorf("%q is not of the form %s", name, jobShape)
	}
	for i, field := range fields {
		size, err := strconv.ParseFloat(strings.NewReplacer("k", "e3", "m", "e6").Replace(strings.ToLower(field)), 64)
		if *into[i] = int(size); err != nil || !(size >= 1 && size <= most) {
			return log, fmt.Errorf("%q has %q for a size; want a number from 1 to 2000M, such as 200k", name, field)
		}
	}
	if log.events < 10*log.users || log.items > log.events || log.items < 100*top {
		return log, fmt.Errorf("%q needs at least 10 events a user, an event an item and %d items", name, 100*top)
	}
	return log, nil
}

func (j *job) run(ctx context.Context, device string) (err error) {
	folder := j.Folder
	if folder == "" {
		if folder, err = os.MkdirTemp("", "infer-bench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	}
	r := &jobRun{job: j, device: device}
	for name, path := range map[string]*string{"events.parquet": &r.logPath, "model": &r.modelPath, "top.parquet": &r.listsPath} {
		*path = filepath.Join(folder, fmt.Sprintf("job-%d-%d-%d.%s", j.events, j.users, j.items, name))
	}
	if r.facts, err = j.write(ctx, r.logPath, sampledUsers); err != nil {
		return err
	}
	if err := r.train(ctx); err != nil || j.through < recommendPass {
		return err
	}
	return r.recommend(ctx)
}

// jobRun is a job whose log has been written.
type jobRun struct {
	*job
	*facts
	device                        string
	logPath, modelPath, listsPath string
}

// command returns when it began. It starts with as little memory as a new process would.
func (r *jobRun) command(ctx context.Context, watch func(any), args ...string) (time.Time, error) {
	debug.FreeOSMemory()
	start := time.Now()
	return start, r.Run(ctx, append(args, "--device", r.device), watch)
}

func (r *jobRun) train(ctx context.Context) error {
	var (
		ends    [evalPass + 1]time.Time
		summary dataset.Summary
		steps   []train.Progress
		report  *train.Report
	)
	running, stop := context.WithCancel(ctx)
	defer stop()
	end := func(pass int) {
		if ends[pass] = time.Now(); pass == r.through {
			stop()
		}
	}
	start, err := r.command(running, func(achieved any) {
		switch achieved := achieved.(type) {
		case dataset.Summary:
			summary = achieved
		case train.Progress:
			if steps = append(steps, achieved); len(steps) == 1 {
				end(readPass)
			}
			if achieved.EndsEpoch {
				end(epochPass)
			}
		case *model.Snapshot:
			end(savePass)
		case *train.Report:
			report = achieved
			end(evalPass)
		}
	}, "train", "--preset", "hstu", "--epochs", "1", "--holdout", "last", "--out", r.modelPath, r.logPath)
	_ = os.Remove(r.modelPath + ".checkpoint") // only a run that was stopped leaves one
	checks := [len(ends)]func() error{
		readPass:  func() error { return r.checkSummary(summary) },
		epochPass: func() error { return r.checkSteps(steps) },
		savePass:  r.checkModel,
		evalPass:  func() error { return r.checkReport(ctx, report) },
	}
	for pass, check := range checks[:min(r.through+1, len(checks))] {
		if ends[pass].IsZero() {
			return errors.Join(fmt.Errorf("infer train ended before the pass %s did", passNames[pass].name), err)
		}
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w", passNames[pass].name, err)
		}
		r.times[pass], start = max(ends[pass].Sub(start), 1), ends[pass]
	}
	return nil
}

func (r *jobRun) recommend(ctx context.Context) error {
	start, err := r.command(ctx, func(any) {}, "recommend", "--model", r.modelPath, "--top", strconv.Itoa(top), "--out", r.listsPath, "--logs", r.logPath)
	took := time.Since(start)
	if err == nil {
		err = r.checkLists(ctx)
	}
	if err == nil {
		r.times[recommendPass] = took
	}
	return err
}
