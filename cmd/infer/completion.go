package main

import (
	"io"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Help() string {
	return `Example: eval "$(infer completion bash)"

For fish: infer completion fish | source`
}

// The shells ask the program itself, so a saved script never goes out of date.
const bashCompletion = "complete -o default -C 'infer complete-line' infer\n"

var completionScripts = map[string]string{
	"bash": bashCompletion,
	"zsh":  "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U bashcompinit && bashcompinit\n" + bashCompletion,
	"fish": "complete -c infer -a '(env COMP_LINE=(commandline -cp) infer complete-line)'\n",
}

func (c *completionCommand) Run(console *console) error {
	_, err := io.WriteString(console.out, completionScripts[c.Shell])
	return err
}

// completeLineCommand prints what may follow the line in COMP_LINE. With nothing, a shell offers files.
type completeLineCommand struct {
	Words []string `arg:"" optional:"" passthrough:"all"` // bash adds three, which the line holds too
}

func (c *completeLineCommand) Run(call *kong.Context) (err error) {
	kongplete.Complete(call.Kong,
		kongplete.WithPredictor("device", complete.PredictSet("auto", "cpu", "cuda")),
		kongplete.WithErrorHandler(func(cause error) { err = cause }))
	return err
}
