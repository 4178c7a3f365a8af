// Infer trains sequential recommenders on logs of events, and answers requests with them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
	_ "time/tzdata" // --timezone must work in an image that has no zone files

	"github.com/alecthomas/kong"

	"github.com/transducer/transducer/weights"
)

type commands struct {
	Demo      demoCommand      `cmd:"" help:"Generate a small shop log, then train, evaluate and recommend."`
	Train     trainCommand     `cmd:"" help:"Train a model on logs of who did what and when."`
	Eval      evalCommand      `cmd:"" help:"Measure a model on held-out events, beside simple rules."`
	Recommend recommendCommand `cmd:"" help:"Answer requests, given as JSON Lines, with the best next items."`
	Similar   similarCommand   `cmd:"" help:"Answer requests with the items that are most like some others."`
	Score     scoreCommand     `cmd:"" help:"Score the candidates of each request."`
	Embed     embedCommand     `cmd:"" help:"Give the vector of each request's user, or those of all items."`
	Histories historiesCommand `cmd:"" help:"Turn logs into one request for each user, as recommend reads them."`
	Import    importCommand    `cmd:"" help:"Make a model from a checkpoint of Meta's HSTU or SASRec."`
	Catalogue catalogueCommand `cmd:"" help:"Add items to a model and change their attributes, with no training."`
	Convert   convertCommand   `cmd:"" help:"Store a model in f32, bf16 or FP8, compressed or plain."`
	Inspect   inspectCommand   `cmd:"" help:"Describe a model file."`
	Serve     serveCommand     `cmd:"" help:"Answer requests over HTTP and gRPC, and keep users' events."`
	Bench     benchCommand     `cmd:"" help:"Time the kernels and whole models."`
	Devices   devicesCommand   `cmd:"" help:"List the devices that can run a model."`

	Completion   completionCommand   `cmd:"" help:"Print the script that makes a shell complete commands and flags."`
	CompleteLine completeLineCommand `cmd:"" hidden:""`
	Version      kong.VersionFlag    `help:"Print the version."`
}

const (
	exitSuccess   = 0
	exitFailure   = 1
	exitWrongCall = 2
	exitRegressed = 3
)

// regressionError says that eval or fine-tuning found a model to be worse than the one it is to replace.
type regressionError struct{ error }

// usageError is a fault in the command line, not in the files that it names.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later signal ends the process at once. One that follows directly is the same request:
	// timeout and launchers signal both the process and its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	os.Exit(run(ctx, os.Args[1:], &console{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

func run(ctx context.Context, args []string, console *console) (status int) {
	defer func() {
		if fault := recover(); fault != nil {
			console.notef("infer: internal error, please report it: %v", fault)
			status = exitFailure
		}
	}()
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("infer"),
		kong.Description("Train HSTU and attention recommenders, and serve them. Start with: infer demo"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(console.out, console.err),
		kong.Exit(func(int) { helped = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(console),
		kong.Vars{"version": version()},
		serveDefaults)
	if len(args) == 0 {
		parser.Stdout = console.err
		_, _ = parser.Parse([]string{"--help"})
		return exitWrongCall
	}
	if args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	call, err := parser.Parse(args)
	if helped {
		return exitSuccess
	}
	if err != nil {
		err = usageError{err}
	} else {
		err = call.Run()
	}
	switch {
	case err == nil:
		return exitSuccess
	case errors.As(err, &usageError{}):
		console.notef("infer: %v\nSee: %s --help", err, commandPath(call, err))
		return exitWrongCall
	case errors.As(err, &regressionError{}):
		console.notef("infer: %v", err)
		return exitRegressed
	case errors.Is(err, context.Canceled):
		console.notef("infer: interrupted")
	case errors.Is(err, weights.ErrCheckpoint):
		console.notef("infer: %v; infer import makes a model of it", err)
	default:
		console.notef("infer: %v", err)
	}
	return exitFailure
}

// version is the tag or the commit that Go stamped on the build.
func version() string {
	stamp := "(unknown)"
	if build, found := debug.ReadBuildInfo(); found && build.Main.Version != "" {
		stamp = build.Main.Version
	}
	return fmt.Sprintf("infer %s (%s, %s/%s)", stamp, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// commandPath is "infer train", or "infer" if no command was recognised.
func commandPath(call *kong.Context, err error) string {
	var wrongCall usageError
	var parsing *kong.ParseError
	if errors.As(err, &wrongCall) && errors.As(wrongCall.error, &parsing) {
		call = parsing.Context
	}
	if call == nil || call.Selected() == nil {
		return "infer"
	}
	return "infer " + call.Selected().Name
}
